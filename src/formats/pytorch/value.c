#include "formats/pytorch/value.h"

/* A million tensors take about 700 MiB and 50 million steps. */
#define MAX_BYTES (800 * MIB)
enum { MAX_STEPS = 200 * 1000 * 1000 };

bool spend_bytes(struct budget *budget, uint64_t bytes, struct error *err)
{
    budget->bytes += bytes;
    return budget->bytes <= MAX_BYTES ||
           fail(err, ERR_UNSUPPORTED, "the pickle's objects take more than the limit of %zu MiB",
                MAX_BYTES / MIB);
}

bool spend_steps(struct budget *budget, uint64_t steps, struct error *err)
{
    budget->steps += steps;
    return budget->steps <= MAX_STEPS ||
           fail(err, ERR_UNSUPPORTED, "the pickle takes more than the limit of %d steps to read", MAX_STEPS);
}

bool value_equals(const struct value *value, const char *string)
{
    return value_is(value, VALUE_STRING) && value->count == strlen(string) &&
           memcmp(value->text, string, value->count) == 0;
}

bool value_to_count(const struct value *value, uint64_t *count)
{
    if (!value_is(value, VALUE_INTEGER) || value->integer < 0)
        return false;
    *count = value->integer;
    return true;
}

struct value *list_item(const struct value *list, size_t index)
{
    return value_is(list, VALUE_LIST) && index < list->count ? list->items[index] : NULL;
}

struct value *dict_item(const struct value *dict, const char *key)
{
    for (size_t i = 0; value_is(dict, VALUE_DICT) && i < dict->count; i += 2)
        if (value_equals(dict->items[i], key))
            return dict->items[i + 1];
    return NULL;
}

const char *global_name(const struct value *value)
{
    return value_is(value, VALUE_GLOBAL) ? value->text : "";
}

const char *object_class(const struct value *value)
{
    return value_is(value, VALUE_OBJECT) ? global_name(value->object->callable) : "";
}

struct value *object_argument(const struct value *value, size_t index)
{
    return value_is(value, VALUE_OBJECT) ? list_item(value->object->arguments, index) : NULL;
}

struct value *object_state(const struct value *value)
{
    return value_is(value, VALUE_OBJECT) ? value->object->state : NULL;
}

int64_t decimal_of(const struct value *string)
{
    char digits[24] = {0};
    return strtoll(memcpy(digits, string->text, min_u64(string->count, sizeof digits - 1)), NULL, 10);
}

int compare_texts(const char *a, size_t a_length, const char *b, size_t b_length)
{
    const int order = memcmp(a, b, min_u64(a_length, b_length));
    return order ? order : (a_length > b_length) - (a_length < b_length);
}
