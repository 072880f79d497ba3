#include "formats/numpy/header.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

static void skip_space(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token)
{
    skip_space(at);
    if (!starts_with(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

/* Keeps as much as fits, with escapes as they are. */
static bool take_string(const char **at, char *out, size_t size)
{
    if (!take(at, "'") && !take(at, "\"") && !take(at, "u'"))
        return false;
    const char *start = *at, *end = start;
    for (; *end != start[-1]; end += *end == '\\' && end[1] ? 2 : 1)
        if (!*end)
            return false;
    snprintf(out, size, "%.*s", (int)(end - start), start);
    *at = end + 1;
    return true;
}

/* Steps to the end of a list that has been opened. */
static bool skip_list(const char **at)
{
    for (size_t depth = 1; depth;) {
        skip_space(at);
        if (**at == '\'' || **at == '"') {
            if (!take_string(at, NULL, 0))
                return false;
        } else if (**at) {
            depth += (**at == '[') - (**at == ']');
            ++*at;
        } else {
            return false;
        }
    }
    return true;
}

static const char *describe_kind(char kind)
{
    switch (kind) {
    case 'O': return "pickled Python objects, not numbers";
    case 'S':
    case 'U': return "strings, not numbers";
    case 'M':
    case 'm': return "dates or durations; save it as int64";
    case 'V': return "bytes of no recorded type, as NumPy saves bfloat16; save it as float32";
    default: return "a type that is not served; save it as a standard NumPy type";
    }
}

static void choose_dtype(const char *descr, struct npy_header *header)
{
    static const struct {
        const char *code;
        enum dtype dtype;
    } known[] = {{"f8", DT_F64}, {"f4", DT_F32},  {"f2", DT_F16}, {"i1", DT_I8},  {"i2", DT_I16},
                 {"i4", DT_I32}, {"i8", DT_I64},  {"u1", DT_U8},  {"u2", DT_U16}, {"u4", DT_U32},
                 {"u8", DT_U64}, {"b1", DT_BOOL}, {"?", DT_BOOL}, {"c8", DT_C64}, {"c16", DT_C128}};
    const char *code = descr + (strspn(descr, "<>|=") > 0);
    header->big_endian = *descr == '>';
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(code, known[i].code) == 0) {
            header->dtype = known[i].dtype;
            return;
        }
    snprintf(header->skip_reason, sizeof header->skip_reason, "its dtype '%s' holds %s", descr,
             describe_kind(*code));
}

static bool fail_syntax(const char *at, struct error *err)
{
    return fail(err, ERR_CORRUPT, "the .npy header is damaged at '%.*s'", (int)min_u64(strcspn(at, "\n"), 24),
                at);
}

static bool take_descr(const char **at, struct npy_header *header, struct error *err)
{
    char descr[32];
    if (take(at, "[")) {
        strcpy(header->skip_reason, "its dtype is structured; save each field as an array of its own");
        return skip_list(at) || fail_syntax(*at, err);
    }
    if (!take_string(at, descr, sizeof descr))
        return fail_syntax(*at, err);
    choose_dtype(descr, header);
    return true;
}

static bool take_order(const char **at, struct npy_header *header, struct error *err)
{
    header->fortran_order = take(at, "True");
    return header->fortran_order || take(at, "False") || fail_syntax(*at, err);
}

static bool take_shape(const char **at, struct npy_header *header, struct error *err)
{
    if (!take(at, "("))
        return fail_syntax(*at, err);
    while (!take(at, ")")) {
        char *end;
        if (!isdigit((unsigned char)**at))
            return fail_syntax(*at, err);
        if (!shape_push(&header->shape, strtoull(*at, &end, 10), err))
            return false;
        *at = end + (*end == 'L'); /* Python 2's long integers */
        if (!take(at, ",") && **at != ')')
            return fail_syntax(*at, err);
    }
    return true;
}

static const struct {
    const char *name;
    bool (*take_value)(const char **at, struct npy_header *header, struct error *err);
} keys[] = {{"descr", take_descr}, {"fortran_order", take_order}, {"shape", take_shape}};

static bool take_item(const char **at, bool *seen, struct npy_header *header, struct error *err)
{
    const char *start = *at;
    char name[16];
    if (take_string(at, name, sizeof name) && take(at, ":"))
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            if (strcmp(name, keys[i].name) == 0 && !seen[i]) {
                seen[i] = true;
                return keys[i].take_value(at, header, err);
            }
    return fail_syntax(start, err);
}

bool parse_npy_header(const char *text, size_t length, struct npy_header *header, struct error *err)
{
    const char *at = text;
    bool seen[COUNT_OF(keys)] = {0};
    *header = (struct npy_header){0};
    if (!take(&at, "{"))
        return fail_syntax(at, err);
    while (!take(&at, "}")) {
        if (!take_item(&at, seen, header, err))
            return false;
        if (!take(&at, ",") && *at != '}')
            return fail_syntax(at, err);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!seen[i])
            return fail(err, ERR_CORRUPT, "the .npy header has no '%s'", keys[i].name);
    skip_space(&at);
    return at == text + length || fail_syntax(at, err);
}
