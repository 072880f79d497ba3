#include "views/models/safetensors_file.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "tensor/order.h"
#include "tensor/strided.h"
#include "views/models/overflow.h"

enum { HEADER_ALIGNMENT = 8, WIDEST_ELEMENT = 8 };

/* Left by DistributedDataParallel, torch.compile and training loops. Loaders would match no name. */
static const char *const wrappers[] = {"module.", "_orig_mod.", "state_dict.", "model_state_dict."};

/* The lists have an item for each width and member, so the widest tensors come first and all are aligned. */
struct layout {
    const struct weights *weights;
    enum dtype variant;
    size_t widths[4], width_count;
    struct segment_list *header, *data;
};

struct member {
    const struct entry *entry;
    const struct tensor *tensor;
    enum dtype dtype;
};

static const struct entry *entry_at(const struct weights *weights, size_t place)
{
    return &weights->entries[weights->members[place]];
}

/* The names are sorted, so the first and the last speak for all. */
static void cut_wrappers(struct weights *weights)
{
    for (size_t i = 0; weights->count && i < COUNT_OF(wrappers);) {
        const bool shared =
            starts_with(entry_at(weights, 0)->name + weights->cut, wrappers[i]) &&
            starts_with(entry_at(weights, weights->count - 1)->name + weights->cut, wrappers[i]);
        weights->cut += shared ? strlen(wrappers[i]) : 0;
        i = shared ? 0 : i + 1;
    }
}

static bool require_header_name(const struct entry *entry, size_t cut, struct error *err)
{
    for (const char *at = entry->name, *end = at + entry->name_length; at < end;) {
        if (!(*at & 0x80))
            at++;
        else if (next_character(&at, end) == NOT_UTF8)
            return fail(err, ERR_ABSENT, "the name " QUOTED " is not UTF-8, as safetensors needs",
                        entry->name);
    }
    return strcmp(entry->name + cut, "__metadata__") != 0 ||
           fail(err, ERR_ABSENT, "safetensors cannot hold a tensor named '__metadata__'");
}

/* gpt-oss packs its experts as [experts, out, in], and transformers holds them as [experts, in, out]. */
static bool swap_experts(struct arena *arena, struct weights *weights, size_t place, struct error *err)
{
    const struct entry *entry = entry_at(weights, place);
    if (entry->tensor->rank != 3 || strcmp(entry->origin->scheme, "mxfp4") != 0)
        return true;
    if (!weights->swapped)
        weights->swapped = arena_allocate(arena, weights->count, sizeof(struct tensor *), err);
    return weights->swapped &&
           (weights->swapped[place] = tensor_permute(arena, entry->tensor, (size_t[]){0, 2, 1}, err));
}

static const char *header_metadata(struct arena *arena, const json_t *source, struct error *err)
{
    json_t *strings = json_object(), *value;
    const char *key;
    bool ok = strings;
    json_object_foreach ((json_t *)source, key, value)
        ok = ok && (!json_is_string(value) || json_object_set(strings, key, value) == 0);
    ok = ok && json_object_set_new(strings, "format", json_string("pt")) == 0;
    char *text = ok ? dump_json(strings, JSON_COMPACT) : NULL;
    json_decref(strings);
    return (text || fail_memory(err)) && arena_defer(arena, free, text, err) ? text : NULL;
}

bool weights_gather(struct weights *out, struct checkpoint *checkpoint, const struct component *component,
                    const json_t *metadata, struct error *err)
{
    const struct catalog *catalog = &checkpoint->catalog;
    const size_t prefix_length = strlen(component->prefix);
    const struct order members = order_names_from(catalog, component->prefix, prefix_length);
    *out = (struct weights){catalog->entries.items, members.indices, members.count, .cut = prefix_length};
    cut_wrappers(out);
    for (size_t place = 0; place < out->count; place++) {
        const struct entry *entry = entry_at(out, place);
        out->any_decoded |= entry->origin != NULL;
        if (!require_header_name(entry, out->cut, err) ||
            (entry->origin && !swap_experts(&checkpoint->arena, out, place, err)))
            return false;
    }
    return (out->metadata = header_metadata(&checkpoint->arena, metadata, err));
}

/* Norms and biases are too small to be worth narrowing, and suffer the most from it. */
static enum dtype dtype_in_variant(const struct tensor *tensor, enum dtype variant)
{
    if (variant == AS_STORED || !dtype_is_real(tensor->dtype))
        return tensor->dtype;
    if (variant == DT_F32 || tensor->rank >= 2)
        return variant;
    return dtypes[tensor->dtype].block_elems == 1 ? tensor->dtype : DT_F32;
}

static size_t width_of(enum dtype dtype)
{
    return dtypes[dtype].block_elems == 1 ? dtypes[dtype].block_bytes : 1;
}

/* False for an entry that the variant does not show. */
static bool member_at(const struct layout *layout, size_t place, struct member *out)
{
    const struct weights *weights = layout->weights;
    out->entry = entry_at(weights, place);
    out->tensor = weights->swapped && weights->swapped[place] ? weights->swapped[place] : out->entry->tensor;
    out->dtype = dtype_in_variant(out->tensor, layout->variant);
    return out->entry->flags & (layout->variant == AS_STORED ? IN_STORED : IN_VIEWS);
}

static bool member_of_item(const struct layout *layout, size_t item, struct member *out)
{
    const size_t count = layout->weights->count;
    return member_at(layout, item % count, out) && width_of(out->dtype) == layout->widths[item / count];
}

static void emit_header_row(const void *subject, size_t item, struct sink *sink)
{
    const struct layout *layout = subject;
    struct member member;
    if (!member_of_item(layout, item, &member))
        return;
    const size_t cut = layout->weights->cut;
    const uint64_t begin = sink->tally;
    sink->tally += dtype_bytes(member.dtype, member.tensor->elems);
    char row[sizeof(struct shape_text) + 128];
    snprintf(row, sizeof row, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}",
             safetensors_dtype_name(member.dtype),
             shape_to_text(member.tensor->dims, member.tensor->rank).text, begin, sink->tally);
    emit_text(sink, ",");
    emit_json(sink, json_stringn_nocheck(member.entry->name + cut, member.entry->name_length - cut), 0);
    emit_text(sink, row);
}

static void emit_data(const void *layout, size_t item, struct sink *sink)
{
    struct member member;
    if (member_of_item(layout, item, &member))
        emit_file(sink, weight_file(member.entry->name, member.tensor, member.dtype));
}

static void emit_safetensors(const void *subject, size_t item, struct sink *sink)
{
    static const char opening[] = "{\"__metadata__\":";
    (void)item;
    const struct layout *layout = subject;
    const struct weights *weights = layout->weights;
    struct file rows;
    if ((sink->failed = !segment_list_open(layout->header, &rows, sink->err)))
        return;
    if (weights->warning && sink->out && sink->start == 0)
        log_warning("%s", weights->warning);
    const size_t metadata_length = strlen(weights->metadata);
    const uint64_t length = round_up(strlen(opening) + metadata_length + rows.size + 1, HEADER_ALIGNMENT);
    emit_bytes(sink, &length, sizeof length);
    emit_text(sink, opening);
    emit_bytes(sink, weights->metadata, metadata_length);
    emit_file(sink, rows);
    emit_text(sink, "}");
    emit_padding(sink, ' ', HEADER_ALIGNMENT);
    emit_list(sink, layout->data);
}

static bool require_expressible(const struct member *member, struct error *err)
{
    const struct dtype_info *dtype = &dtypes[member->dtype];
    if (!safetensors_dtype_name(member->dtype))
        return fail(err, ERR_ABSENT, "tensor " QUOTED " is %s, which safetensors cannot hold%s",
                    member->entry->name, dtype->name,
                    dtype_is_real(member->dtype) ? "; use a converted model such as f16" : "");
    return member->tensor->elems % dtype->block_elems == 0 ||
           fail(err, ERR_ABSENT, "tensor " QUOTED " ends inside a byte, which safetensors cannot hold",
                member->entry->name);
}

static bool choose_widths(struct layout *layout, struct error *err)
{
    size_t present = 0;
    struct member member;
    for (size_t place = 0; place < layout->weights->count; place++) {
        if (!member_at(layout, place, &member))
            continue;
        if (!require_expressible(&member, err))
            return false;
        present |= width_of(member.dtype);
    }
    for (size_t width = WIDEST_ELEMENT; width; width /= 2)
        if (present & width)
            layout->widths[layout->width_count++] = width;
    return true;
}

struct segment_list *safetensors_file(struct arena *arena, const struct weights *weights, enum dtype variant,
                                      struct error *err)
{
    struct layout *layout =
        arena_copy(arena, &(struct layout){weights, .variant = variant}, sizeof *layout, err);
    if (!layout || !choose_widths(layout, err))
        return NULL;
    const size_t items = layout->width_count * weights->count;
    return (layout->header = segment_list_new(arena, emit_header_row, layout, items, err)) &&
                   (layout->data = segment_list_new(arena, emit_data, layout, items, err))
               ? segment_list_new(arena, emit_safetensors, layout, 1, err)
               : NULL;
}
