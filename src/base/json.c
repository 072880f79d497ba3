#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <setjmp.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

/* jansson's tree takes up to 80 times its text. The largest real values need a few tens of MiB. */
#define MAX_TREE_BYTES (512 * MIB)

static _Thread_local jmp_buf *abandon_parse;
static _Thread_local size_t tree_bytes;

/* jansson's lexer overruns its buffer after an allocation fails, so a parse is left rather than given NULL.
 * The partial tree is lost, which is bearable: parsing happens at opening, and this failure ends the command.
 */
static void *budgeted_malloc(size_t size)
{
    enum { MALLOC_OVERHEAD = 16 };
    if (!abandon_parse)
        return malloc(size);
    tree_bytes += size + MALLOC_OVERHEAD;
    void *memory = tree_bytes > MAX_TREE_BYTES ? NULL : malloc(size);
    if (!memory)
        longjmp(*abandon_parse, 1);
    return memory;
}

__attribute__((constructor)) static void install_budget(void)
{
    json_set_alloc_funcs(budgeted_malloc, free);
}

/* Leaves a syntax error's description in `problem`, for the caller to say where it is. */
static json_t *load(const char *text, size_t length, size_t flags, json_error_t *problem, struct error *err)
{
    jmp_buf landing;
    if (setjmp(landing)) {
        abandon_parse = NULL;
        if (tree_bytes > MAX_TREE_BYTES)
            set_error(err, ERR_UNSUPPORTED, "a JSON value needs more than the limit of %zu MiB",
                      MAX_TREE_BYTES / MIB);
        else
            (void)fail_memory(err);
        return NULL;
    }
    abandon_parse = &landing;
    tree_bytes = 0;
    json_t *value = json_loadb(text, length, flags | JSON_DECODE_ANY | JSON_ALLOW_NUL, problem);
    abandon_parse = NULL;
    if (!value)
        set_error(err, ERR_CORRUPT, "%s", problem->text);
    return value;
}

static bool is_word_byte(char byte)
{
    return (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z') || byte == '-' ||
           byte == '+' || byte == '.';
}

static bool needs_quotes(const char *token, size_t length)
{
    char word[64] = {0}, *end;
    memcpy(word, token, min_u64(length, sizeof word - 1));
    errno = 0;
    (void)strtoll(word, &end, 10);
    return (errno == ERANGE && !*end) || !strcmp(word, "NaN") || !strcmp(word + (*word == '-'), "Infinity");
}

size_t json_token_length(const char *text, size_t left)
{
    size_t length = 1;
    if (*text == '"') {
        while (length < left && text[length] != '"')
            length += text[length] == '\\' ? 2 : 1;
        return min_u64(length + 1, left);
    }
    while (is_word_byte(*text) && length < left && is_word_byte(text[length]))
        length++;
    return length;
}

char *strict_json_text(const char *text, size_t *length, struct error *err)
{
    /* Quotes add two bytes to a token of at least three. */
    char *strict = allocate(2 * *length + 1, 1, err), *out = strict;
    if (!strict)
        return NULL;
    const char *end = text + *length;
    if (*length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    for (size_t size; text < end; text += size) {
        size = json_token_length(text, end - text);
        const bool quote = size >= 3 && *text != '"' && needs_quotes(text, size);
        out = mempcpy(mempcpy(mempcpy(out, "\"", quote), text, size), "\"", quote);
    }
    *length = out - strict;
    return strict;
}

json_t *parse_json(const char *text, size_t length, size_t flags, struct error *err)
{
    char *strict = strict_json_text(text, &length, err);
    if (!strict)
        return NULL;
    json_error_t problem = {0};
    json_t *value = load(strict, length, flags, &problem, err);
    free(strict);
    if (!value && err->kind == ERR_CORRUPT)
        prefix_error(err, "invalid JSON at line %d, column %d", problem.line, problem.column);
    return value;
}

json_t *read_json_value(struct json_reader *reader, struct error *err)
{
    json_error_t problem = {0};
    json_t *value = load(reader->text + reader->position, reader->length - reader->position,
                         JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem, err);
    reader->position += problem.position;
    if (!value && err->kind == ERR_CORRUPT)
        prefix_error(err, "invalid JSON at byte %zu", reader->position);
    return value;
}

static bool skip_space(struct json_reader *reader)
{
    while (reader->position < reader->length && memchr(" \t\r\n", reader->text[reader->position], 4))
        reader->position++;
    return reader->position < reader->length;
}

static bool comes_next(struct json_reader *reader, char token)
{
    return skip_space(reader) && reader->text[reader->position] == token;
}

static bool accept_token(struct json_reader *reader, char token)
{
    return comes_next(reader, token) && ++reader->position;
}

static bool expected(const struct json_reader *reader, const char *what, struct error *err)
{
    return fail(err, ERR_CORRUPT, "invalid JSON at byte %zu: %s expected", reader->position, what);
}

bool read_json_members(struct json_reader *reader, json_member_fn *visit, void *context, struct error *err)
{
    if (!accept_token(reader, '{'))
        return expected(reader, "an object", err);
    if (accept_token(reader, '}'))
        return true;
    do {
        if (!comes_next(reader, '"'))
            return expected(reader, "a key", err);
        json_t *key = read_json_value(reader, err);
        const bool ok = key && (accept_token(reader, ':') || expected(reader, "':'", err)) &&
                        visit(context, key, reader, err);
        json_decref(key);
        if (!ok)
            return false;
    } while (accept_token(reader, ','));
    return accept_token(reader, '}') || expected(reader, "',' or '}'", err);
}

bool read_json_end(struct json_reader *reader, struct error *err)
{
    return !skip_space(reader) || expected(reader, "the end", err);
}

struct dumping {
    ARRAY_OF(char) text;
    bool failed; /* jansson carries on after failing to write a key, so json_dumps() can give broken text */
};

static int append_dumped(const char *bytes, size_t length, void *context)
{
    struct dumping *d = context;
    struct error ignored;
    d->failed =
        d->failed || !array_reserve(&d->text.items, &d->text.capacity, d->text.count + length, 1, &ignored);
    if (d->failed)
        return -1;
    memcpy(d->text.items + d->text.count, bytes, length);
    d->text.count += length;
    return 0;
}

char *dump_json(const json_t *value, size_t flags)
{
    struct dumping d = {0};
    if (json_dump_callback(value, append_dumped, &d, JSON_OUTPUT | flags) == 0 &&
        append_dumped("", 1, &d) == 0)
        return d.text.items;
    free(d.text.items);
    return NULL;
}

json_t *text_to_json(const char *bytes, size_t length)
{
    static const char replacement[3] = "\xEF\xBF\xBD";
    char *valid = malloc(length * sizeof replacement + 1), *out = valid;
    if (!valid)
        return NULL;
    for (const char *end = bytes + length, *start = bytes; bytes < end; start = bytes)
        out = next_character(&bytes, end) == NOT_UTF8 ? mempcpy(out, replacement, sizeof replacement)
                                                      : mempcpy(out, start, bytes - start);
    json_t *string = json_stringn_nocheck(valid, out - valid);
    free(valid);
    return string;
}

json_t *string_to_json(const char *text)
{
    return text_to_json(text, strlen(text));
}

json_t *real_to_json(double value)
{
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "NaN"
                                         : value > 0  ? "Infinity"
                                                      : "-Infinity");
}
