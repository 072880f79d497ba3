#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>

#include "base/pool.h"
#include "base/text.h"

/* getopt returns this plus the flag. */
enum { FLAG_BASE = 256 };

static const struct option long_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {"foreground", no_argument, NULL, FLAG_BASE + FLAG_FOREGROUND},
    {"json", no_argument, NULL, FLAG_BASE + FLAG_JSON},
    {"force", no_argument, NULL, FLAG_BASE + FLAG_FORCE},
    {"atol", required_argument, NULL, FLAG_BASE + FLAG_ATOL},
    {"rtol", required_argument, NULL, FLAG_BASE + FLAG_RTOL},
    {"key-a", required_argument, NULL, FLAG_BASE + FLAG_KEY_A},
    {"key-b", required_argument, NULL, FLAG_BASE + FLAG_KEY_B},
    {0},
};

const char *flag_name(unsigned flags)
{
    const struct option *option = long_options;
    while (option->val < FLAG_BASE || !((option->val - FLAG_BASE) & flags))
        option++;
    return option->name;
}

static bool parse_number(const char *text, int base, int64_t min, int64_t max, int64_t *out,
                         struct error *err)
{
    char *end;
    *out = strtoll(text, &end, base);
    if (end > text && !*end && *out >= min && *out <= max)
        return true;
    return base == 8 ? fail(err, ERR_USAGE, "it takes an octal number up to %zo", max)
                     : fail(err, ERR_USAGE, "it takes a number from %zd to %zd", min, max);
}

static bool parse_choice(const char *text, const char *const *choices, size_t count, int64_t *out,
                         struct error *err)
{
    struct name_list list = {0};
    for (size_t i = 0; i < count; i++) {
        *out = (int64_t)i;
        if (strcasecmp(text, choices[i]) == 0)
            return true;
        name_list_add(&list, choices[i], strlen(choices[i]));
    }
    return fail(err, ERR_USAGE, "it takes one of: %s", list.text);
}

static bool require_text(const char *text, const char **out, struct error *err)
{
    *out = text;
    return *text || fail(err, ERR_USAGE, "it needs a value");
}

/* People write the separator after a key, as they see it in the names. */
static bool parse_key(char *text, const char **out, struct error *err)
{
    const size_t length = strlen(text);
    if (length > 1 && strchr("./", text[length - 1]))
        text[length - 1] = '\0';
    return require_text(text, out, err);
}

/* The value if `option` is NAME=VALUE or a bare NAME, else NULL. */
static char *value_of(char *option, const char *name)
{
    char *rest = option + strlen(name);
    return starts_with(option, name) && strchr("=", *rest) ? rest + (*rest == '=') : NULL;
}

static bool apply_option(struct arguments *arguments, char *option, struct error *err)
{
    static const char *const cache_modes[] = {
        [CACHE_AUTO] = "auto", [CACHE_ALWAYS] = "always", [CACHE_NEVER] = "never"};
    struct mount_options *mount = &arguments->mount;
    char *value;
    const char *recipe;
    int64_t number = 0;
    bool ok;
    if ((value = value_of(option, "key"))) {
        ok = parse_key(value, &arguments->checkpoint.key, err);
    } else if ((value = value_of(option, "variant"))) {
        ok = require_text(value, &arguments->checkpoint.variant, err);
    } else if ((value = value_of(option, "recipe"))) {
        ok = require_text(value, &recipe, err) && ARRAY_PUSH(&arguments->recipes, err, recipe);
    } else if ((value = value_of(option, "threads"))) {
        ok = parse_number(value, 10, 1, MAX_THREADS, &number, err);
        mount->threads = number;
    } else if ((value = value_of(option, "simd"))) {
        ok = parse_choice(value, simd_level_names, SIMD_LEVELS, &number, err);
        arguments->simd_cap = number;
    } else if ((value = value_of(option, "cache"))) {
        ok = parse_choice(value, cache_modes, COUNT_OF(cache_modes), &number, err);
        mount->cache = number;
    } else if ((value = value_of(option, "uid"))) {
        ok = parse_number(value, 10, 0, UINT32_MAX - 1, &mount->uid, err);
    } else if ((value = value_of(option, "gid"))) {
        ok = parse_number(value, 10, 0, UINT32_MAX - 1, &mount->gid, err);
    } else if ((value = value_of(option, "umask"))) {
        ok = parse_number(value, 8, 0, 0777, &mount->umask, err);
    } else {
        ok = !*option || ARRAY_PUSH(&mount->libfuse, err, option);
    }
    return ok || fail_within(err, "-o %s", option);
}

/* Splits at commas, in place. As in libfuse, a backslash keeps the next character. */
static bool apply_options(struct arguments *arguments, char *list, struct error *err)
{
    for (bool more = true; more;) {
        char *option = list, *end = list;
        for (; *list && *list != ','; list++)
            *end++ = *list == '\\' && list[1] ? *++list : *list;
        more = *list++;
        *end = '\0';
        if (!apply_option(arguments, option, err))
            return false;
    }
    return true;
}

static bool parse_tolerance(const char *text, double *out, struct error *err)
{
    char *end;
    *out = strtod(text, &end);
    return (end > text && !*end && *out >= 0 && isfinite(*out)) ||
           fail(err, ERR_USAGE, "it takes a number of zero or more, such as 1e-6");
}

static bool apply_long_flag(struct arguments *arguments, enum flag flag, struct error *err)
{
    bool ok = true;
    if (flag & (FLAG_ATOL | FLAG_RTOL))
        ok = parse_tolerance(
            optarg, flag == FLAG_ATOL ? &arguments->tolerance.absolute : &arguments->tolerance.relative, err);
    else if (flag & (FLAG_KEY_A | FLAG_KEY_B))
        ok = parse_key(optarg, flag == FLAG_KEY_A ? &arguments->key_a : &arguments->key_b, err);
    arguments->flags |= flag;
    return ok || fail_within(err, "--%s %s", flag_name(flag), optarg);
}

static bool apply_flag(struct arguments *arguments, int code, const char *word, struct error *err)
{
    switch (code) {
    case 'h': arguments->help = true; break;
    case 'V': arguments->version = true; break;
    case 'f': arguments->flags |= FLAG_FOREGROUND; break;
    case 'o': return apply_options(arguments, optarg, err);
    case ':': return fail(err, ERR_USAGE, "%s needs a value; see 'ckptfs --help'", word);
    case '?':
        return fail(err, ERR_USAGE, "unknown option %s; see 'ckptfs --help'",
                    optopt > 0 && optopt < FLAG_BASE ? (char[]){'-', (char)optopt, 0} : word);
    default: return apply_long_flag(arguments, code - FLAG_BASE, err);
    }
    return true;
}

bool parse_arguments(int argc, char **argv, struct arguments *out, struct error *err)
{
    *out = (struct arguments){
        .simd_cap = SIMD_LEVELS - 1,
        .mount = {.threads = usable_cpus(), .uid = FROM_SOURCES, .gid = FROM_SOURCES, .umask = FROM_SOURCES},
    };
    for (int code; (code = getopt_long(argc, argv, ":hVfo:", long_options, NULL)) != -1;)
        if (!apply_flag(out, code, argv[optind - 1], err))
            return false;
    out->operands = argv + optind;
    out->operand_count = argc - optind;
    out->mount.foreground = out->flags & FLAG_FOREGROUND;
    out->second_checkpoint = out->checkpoint;
    if (out->key_a)
        out->checkpoint.key = out->key_a;
    if (out->key_b)
        out->second_checkpoint.key = out->key_b;
    return true;
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->recipes.items);
    free(arguments->mount.libfuse.items);
}
