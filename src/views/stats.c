/* stats/: one JSON object, a member a line, padded with spaces. */
#include "analysis/statistics.h"
#include "base/json.h"
#include "views/index.h"
#include "views/summary.h"
#include "views/tensor_views.h"

/* A count has at most 15 digits and a real 24 characters, which comes to 940 bytes with the keys. */
enum { BYTES_WITHOUT_SHAPE = 1024, BYTES_PER_AXIS = 17 };

struct report {
    const struct tensor *tensor;
    struct statistics statistics;
    size_t size;
};

static json_t *histogram_to_json(const uint64_t *bins)
{
    json_t *array = json_array();
    for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
        if (json_array_append_new(array, json_integer((json_int_t)bins[bin])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static void emit_report(const void *subject, size_t item, struct sink *sink)
{
    (void)item;
    const struct report *report = subject;
    const struct statistics *statistics = &report->statistics;
    const struct census *census = &statistics->census;
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"dtype", json_string(dtypes[report->tensor->dtype].name)},
        {"shape", shape_to_json(report->tensor)},
        {"count", json_integer((json_int_t)report->tensor->elems)},
        {"min", statistics->finite ? real_to_json(census->min) : json_null()},
        {"max", statistics->finite ? real_to_json(census->max) : json_null()},
        {"mean", statistics->finite ? real_to_json(statistics->mean) : json_null()},
        {"std", statistics->finite ? real_to_json(statistics->std) : json_null()},
        {"zeros", json_integer((json_int_t)census->zeros)},
        {"nan", json_integer((json_int_t)census->nan)},
        {"inf", json_integer((json_int_t)census->inf)},
        {"f16_overflow", json_integer((json_int_t)census->f16_overflow)},
        {"histogram", histogram_to_json(statistics->histogram)},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        emit_text(sink, i ? ",\n  \"" : "{\n  \"");
        emit_text(sink, members[i].key);
        emit_text(sink, "\": ");
        emit_json(sink, members[i].value, 0);
    }
    emit_text(sink, "\n}");
    emit_padding(sink, ' ', report->size - 1);
    emit_text(sink, "\n");
}

static bool write_stats(const struct tensor *tensor, uint8_t *out, size_t size, struct error *err)
{
    struct report report = {tensor, .size = size};
    return tensor_statistics(tensor, &report.statistics, err) &&
           read_segments(emit_report, &report, 0, size, out, err);
}

static bool read_stats(const struct file *file, uint64_t offset, size_t length, uint8_t *out,
                       struct error *err)
{
    return read_summary(file, write_stats, offset, length, out, err);
}

bool open_stats(const struct view *view, const struct entry *entry, struct file *out, struct error *err)
{
    const struct tensor *tensor = entry->tensor;
    *out = (struct file){BYTES_WITHOUT_SHAPE + BYTES_PER_AXIS * tensor->rank,
                         read_stats,
                         tensor,
                         view->dtype,
                         true,
                         entry->name};
    return require_convertible(tensor, view->dtype, err);
}
