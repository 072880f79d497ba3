#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "testing.h"

#include <string.h>

TEST(only_well_formed_utf8_is_a_character)
{
    /* From the Unicode Standard's table of well-formed byte sequences. */
    static const struct {
        const char *bytes;
        int32_t character;
    } cases[] = {
        {"A", 'A'},
        {"\xC2\x80", 0x80},
        {"\xE0\xA0\x80", 0x800},
        {"\xED\x9F\xBF", 0xD7FF},
        {"\xF4\x8F\xBF\xBF", 0x10FFFF},
        {"\x80", NOT_UTF8},
        {"\xC1\xBF", NOT_UTF8},
        {"\xE0\x9F\xBF", NOT_UTF8},
        {"\xED\xA0\x80", NOT_UTF8},
        {"\xF4\x90\x80\x80", NOT_UTF8},
        {"\xE2\x82", NOT_UTF8},
        {"\xC3(", NOT_UTF8},
        {"\xFF", NOT_UTF8},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *text = cases[i].bytes, *end = text + strlen(text);
        assert_int_equal(next_character(&text, end), cases[i].character);
        assert_ptr_equal(text, cases[i].character == NOT_UTF8 ? cases[i].bytes + 1 : end);
    }
}

TEST(any_bytes_become_a_json_string)
{
    json_t *string = text_to_json("a\xFF\0b", 4);
    char *dumped = json_dumps(string, JSON_OUTPUT);
    assert_string_equal(dumped, "\"a\\uFFFD\\u0000b\"");
    free(dumped);
    json_decref(string);
}

TEST(pythons_numbers_are_quoted_outside_strings_only)
{
    const char *text =
        "\xEF\xBB\xBF[NaN,-Infinity,\"\\\" NaN\",18446744073709551615,9223372036854775807,1e5]";
    size_t length = strlen(text);
    struct error err;
    char *strict = strict_json_text(text, &length, &err);
    assert_string_equal(
        strict, "[\"NaN\",\"-Infinity\",\"\\\" NaN\",\"18446744073709551615\",9223372036854775807,1e5]");
    free(strict);
}

TEST(a_long_context_leaves_room_for_the_cause)
{
    char context[3000] = {0};
    memset(context, 'x', sizeof context - 1);
    struct error err;
    set_error(&err, ERR_CORRUPT, "the cause");
    prefix_error(&err, "%s", context);
    assert_true(ends_with(err.text, "x: the cause"));
    assert_int_equal(err.kind, ERR_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_well_formed_utf8_is_a_character),
        cmocka_unit_test(any_bytes_become_a_json_string),
        cmocka_unit_test(pythons_numbers_are_quoted_outside_strings_only),
        cmocka_unit_test(a_long_context_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
