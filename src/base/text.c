#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/bytes.h"

int32_t next_character(const char **text, const char *end)
{
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    const int length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || end - (const char *)bytes < length)
        return NOT_UTF8;
    int32_t character = bytes[0] & 0x7F >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return NOT_UTF8;
        character = character << 6 | (bytes[i] & 0x3F);
    }
    if (character < smallest[length] || character > 0x10FFFF || (character >= 0xD800 && character < 0xE000))
        return NOT_UTF8;
    *text += length - 1;
    return character;
}

bool is_control(int32_t character)
{
    return character < 0x20 || (character >= 0x7F && character < 0xA0);
}

static bool breaks_or_reorders_line(int32_t character)
{
    return (character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

void escape_text(char *out, const char *text, size_t length, const char *also)
{
    for (const char *end = text + length, *start = text; text < end;) {
        const int32_t character = next_character(&text, end);
        const bool escape = is_control(character) || breaks_or_reorders_line(character) ||
                            (character < 0x80 && strchr(also, character));
        for (; start < text; start++) {
            if (escape)
                out += sprintf(out, "\\x%02x", (uint8_t)*start);
            else
                *out++ = *start;
        }
    }
    *out = '\0';
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *tail_as_long_as(const char *text, const char *suffix)
{
    const size_t length = strlen(text);
    return text + length - min_u64(length, strlen(suffix));
}

bool ends_with(const char *text, const char *suffix)
{
    return strcmp(tail_as_long_as(text, suffix), suffix) == 0;
}

bool ends_with_any_case(const char *text, const char *suffix)
{
    return strcasecmp(tail_as_long_as(text, suffix), suffix) == 0;
}

size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - name) : strlen(name);
}

bool suits_file_name(int32_t character)
{
    return !is_control(character) && (character >= 0x80 || !strchr("/\\:*?\"<>|", character));
}

struct shard_mark find_shard_mark(const char *name)
{
    static const char digits[] = "0123456789";
    struct shard_mark mark = {0};
    for (const char *dash = name; (dash = strchr(dash, '-')); dash++) {
        const size_t width = strspn(dash + 1, digits);
        const char *of = dash + 1 + width;
        if (width && strncasecmp(of, "-of-", 4) == 0 && strspn(of + 4, digits))
            mark =
                (struct shard_mark){dash, of + 4 + strspn(of + 4, digits), width, strtoull(of + 4, NULL, 10)};
    }
    return mark;
}

void name_list_add(struct name_list *list, const char *name, size_t length)
{
    enum { MAX_NAME = 120, ROOM_FOR_REST = 40 };
    char *end = list->text + list->length;
    const size_t room = sizeof list->text - list->length;
    length = min_u64(length, MAX_NAME);
    if (list->shown == list->count++ && length + ROOM_FOR_REST < room)
        list->length += snprintf(end, room, "%s%.*s", list->shown++ ? ", " : "", (int)length, name);
    else
        snprintf(end, room, " and %zu more", list->count - list->shown);
}
