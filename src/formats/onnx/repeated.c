#include "formats/onnx/repeated.h"

#include "base/cache.h"

/* A cached list of places, one for this many values, lets a read start anywhere. */
enum { VALUES_PER_PLACE = 4096 };
/* A message this short lies in the pages that a scan reads anyway. */
enum { COUNTED_AT_ONCE_BYTES = 4096 };

#define CONTINUATION_BITS 0x8080808080808080

struct repeated {
    struct tensor tensor;
    struct repeated_field field;
};

/* A run is the payload of one occurrence of the field: one value, or many if it is packed. */
struct place {
    uint64_t position, run_end;
};

/* This comes to 2^31, and a protobuf has fewer bytes than that. */
#define MAX_VALUES (MAX_TILE_BYTES / sizeof(struct place) * VALUES_PER_PLACE)

static size_t value_width(const struct tensor *tensor)
{
    const struct dtype_info *info = &dtypes[tensor->dtype];
    return info->class == CLASS_COMPLEX ? info->block_bytes / 2 : info->block_bytes;
}

static uint64_t values_in(const struct tensor *tensor, uint64_t elems)
{
    return dtype_bytes(tensor->dtype, elems) / value_width(tensor);
}

static bool fail_count(const struct repeated *repeated, const char *comparison, struct error *err)
{
    return fail(err, ERR_CORRUPT, "it has %s values than its shape %.200s needs", comparison,
                shape_to_text(repeated->tensor.dims, repeated->tensor.rank).text);
}

/* Moves on to a run that has values left, or to the message's end. */
static bool find_run(const struct repeated_field *wanted, struct place *place, struct error *err)
{
    struct span rest = {.file = wanted->message.file, .position = place->run_end, .end = wanted->message.end};
    while (place->position == place->run_end && span_length(&rest)) {
        struct field field;
        if (!read_field(&rest, &field, err))
            return false;
        const bool is_wanted = field.number == wanted->number;
        if (is_wanted && field.type != WIRE_BYTES && !require_type(&field, wanted->type, err))
            return false;
        *place = (struct place){is_wanted ? field.payload.position : rest.position, rest.position};
    }
    return true;
}

/* Steps over whole words that end fewer varints than are left to skip, and returns how many they end. */
static size_t skip_words(struct span *run, size_t count)
{
    size_t skipped = 0;
    for (; count - skipped > 8 && span_length(run) > 8; run->position += 8) {
        const uint64_t last_bytes = (~get_u64(span_text(run)) & CONTINUATION_BITS) >> 7;
        skipped += last_bytes * 0x0101010101010101 >> 56;
    }
    return skipped;
}

/* Decodes varints of up to four bytes, as all 8- and 16-bit patterns are, with no branch on their length.
 * Each is stored as four bytes, which the next ones overwrite. */
static size_t decode_short(struct span *run, size_t count, size_t width, uint8_t *out)
{
    const uint8_t *const file = run->file;
    const uint64_t end = run->end;
    uint64_t position = run->position;
    size_t done = 0;
    for (; width <= 4 && done + 4 <= count && position + 4 < end; done++) {
        const uint32_t word = get_u32(file + position), last_bytes = ~word & (uint32_t)CONTINUATION_BITS;
        if (!last_bytes)
            break;
        const uint32_t own = word & (last_bytes ^ (last_bytes - 1));
        put_u32(out + done * width,
                (own & 0x7F) | (own >> 1 & 0x7F << 7) | (own >> 2 & 0x7F << 14) | (own >> 3 & 0x7F << 21));
        position += (unsigned)__builtin_ctz(last_bytes) / 8 + 1;
    }
    run->position = position;
    return done;
}

/* Takes at least one value and at most `count` from a run. Returns how many, or zero for an error. */
static size_t take_from_run(const struct repeated *repeated, struct span *run, size_t count, uint8_t *out,
                            struct error *err)
{
    const size_t width = value_width(&repeated->tensor);
    if (repeated->field.type != WIRE_VARINT) {
        const size_t taken = min_u64(count, span_length(run) / width);
        if (out)
            memcpy(out, span_text(run), taken * width);
        run->position += taken * width;
        return taken ? taken : fail(err, ERR_CORRUPT, "a packed field ends inside a value");
    }
    size_t taken = 0;
    for (uint64_t value; taken < count && span_length(run); taken++) {
        taken += out ? decode_short(run, count - taken, width, out + taken * width)
                     : skip_words(run, count - taken);
        if (!read_varint(run, &value, err))
            return 0;
        if (out)
            memcpy(out + taken * width, &value, width);
    }
    return taken;
}

/* Decodes `count` values, or steps over them if `out` is NULL. */
static bool take_values(const struct repeated *repeated, struct place *place, size_t count, uint8_t *out,
                        struct error *err)
{
    const struct repeated_field *field = &repeated->field;
    mapping_bytes(&field->source->map, place->position,
                  min_u64(count * MAX_VARINT_BYTES, field->message.end - place->position));
    for (size_t done = 0, taken; done < count; done += taken) {
        if (!find_run(field, place, err))
            return false;
        struct span run = {.file = field->message.file, .position = place->position, .end = place->run_end};
        if (!span_length(&run))
            return fail_count(repeated, "fewer", err);
        taken = take_from_run(repeated, &run, count - done,
                              out ? out + done * value_width(&repeated->tensor) : NULL, err);
        if (!taken)
            return false;
        place->position = run.position;
    }
    return true;
}

/* Counts the values, and lists the places unless `places` is NULL. */
static bool survey(const struct repeated *repeated, struct place *places, struct error *err)
{
    const uint64_t values = values_in(&repeated->tensor, repeated->tensor.elems);
    struct place place = {repeated->field.message.position, repeated->field.message.position};
    for (uint64_t done = 0; done < values; done += VALUES_PER_PLACE) {
        if (places)
            places[done / VALUES_PER_PLACE] = place;
        if (!take_values(repeated, &place, min_u64(values - done, VALUES_PER_PLACE), NULL, err))
            return false;
    }
    return find_run(&repeated->field, &place, err) &&
           (place.position == place.run_end || fail_count(repeated, "more", err));
}

static bool fill_places(const struct tile_request *request, uint8_t *out, struct error *err)
{
    return survey(request->key.owner, (struct place *)out, err);
}

static bool decode_range(const struct repeated *repeated, uint64_t first, size_t count, uint8_t *out,
                         struct error *err)
{
    const uint64_t places = div_up(values_in(&repeated->tensor, repeated->tensor.elems), VALUES_PER_PLACE);
    const uint8_t *tile = cache_acquire(
        &(struct tile_request){{repeated, 0, 0}, places * sizeof(struct place), fill_places, NULL}, err);
    if (!tile)
        return false;
    struct place place = ((const struct place *)tile)[first / VALUES_PER_PLACE];
    cache_release(tile);
    return take_values(repeated, &place, first % VALUES_PER_PLACE, NULL, err) &&
           take_values(repeated, &place, count, out, err);
}

static bool compute_repeated(const struct tensor *tensor, uint64_t first, size_t count, uint8_t *out,
                             struct error *err)
{
    const struct repeated *repeated = (const struct repeated *)tensor;
    return decode_range(repeated, values_in(tensor, first), values_in(tensor, count), out, err) ||
           fail_within(err, "%s: the tensor at offset %zu", repeated->field.source->path,
                       repeated->field.message.position);
}

static bool check_repeated(const struct tensor *tensor, struct error *err)
{
    return source_check(((const struct repeated *)tensor)->field.source, err);
}

static bool check_count(const struct repeated *repeated, struct error *err)
{
    const uint64_t values = values_in(&repeated->tensor, repeated->tensor.elems);
    const uint64_t length = span_length(&repeated->field.message);
    if (values > length)
        return fail_count(repeated, "fewer", err);
    if (values > MAX_VALUES)
        return fail(err, ERR_UNSUPPORTED, "more values in a typed field than the limit of %zu", MAX_VALUES);
    return (values && length > COUNTED_AT_ONCE_BYTES) || survey(repeated, NULL, err);
}

const struct tensor *tensor_repeated(struct arena *arena, const struct repeated_field *field,
                                     enum dtype dtype, const struct shape *shape, struct error *err)
{
    static const struct tensor_kind kind = {.compute = compute_repeated, .check = check_repeated};
    struct repeated *repeated = tensor_new(arena, sizeof *repeated, &kind, dtype, shape, err);
    if (!repeated)
        return NULL;
    repeated->field = *field;
    repeated->tensor.costly = true;
    return check_count(repeated, err) ? &repeated->tensor : NULL;
}
