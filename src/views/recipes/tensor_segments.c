#include "views/recipes/tensor_segments.h"

#include "convert/convert.h"
#include "tensor/concat.h"
#include "tensor/strided.h"
#include "views/recipes/match.h"

/* Each read of a concat checks the source of every part. The largest mixtures have 512 experts. */
enum { MAX_CONCAT_PARTS = 4096 };
/* What the mount keeps for each step. */
enum { STEP_BYTES = 64, STEP_BYTES_PER_AXIS = 16 };

static struct arena *arena_of(const struct draft *draft)
{
    return draft->recipes->documents->arena;
}

/* null stands for a whole axis. */
static bool slice(const struct draft *draft, const json_t *ranges, const struct tensor **tensor)
{
    struct shape shape = tensor_shape(*tensor);
    uint64_t starts[MAX_RANK] = {0}, stop;
    if (json_array_size(ranges) > shape.rank)
        return fail(draft->err, ERR_USAGE, "\"slice\" has %zu ranges for %zu axes", json_array_size(ranges),
                    shape.rank);
    for (size_t axis = 0; axis < json_array_size(ranges); axis++) {
        const json_t *range = json_array_get(ranges, axis);
        if (json_is_null(range))
            continue;
        if (json_array_size(range) != 2)
            return fail(draft->err, ERR_USAGE,
                        "\"slice\" needs [start, stop] or null for each axis, as in [[0, 8]]");
        if (!draft_integer(draft, json_array_get(range, 0), 0, shape.dims[axis], &starts[axis]) ||
            !draft_integer(draft, json_array_get(range, 1), (int64_t)starts[axis], shape.dims[axis], &stop))
            return fail_within(draft->err, "axis %zu", axis);
        shape.dims[axis] = stop - starts[axis];
    }
    return (*tensor = tensor_slice(arena_of(draft), *tensor, starts, &shape, draft->err));
}

static bool reshape(const struct draft *draft, const json_t *dims, const struct tensor **tensor)
{
    struct shape shape = {0};
    uint64_t *inferred = NULL, dim, elems;
    for (size_t axis = 0; axis < json_array_size(dims); axis++) {
        if (!draft_integer(draft, json_array_get(dims, axis), -1, MAX_ELEMS, &dim) ||
            !shape_push(&shape, dim == UINT64_MAX ? 1 : dim, draft->err))
            return false;
        if (dim == UINT64_MAX && inferred)
            return fail(draft->err, ERR_USAGE, "\"reshape\" has more than one -1");
        inferred = dim == UINT64_MAX ? &shape.dims[axis] : inferred;
    }
    if (!shape_elems(&shape, &elems, draft->err))
        return false;
    if (inferred ? !elems || (*tensor)->elems % elems : (*tensor)->elems != elems)
        return fail(draft->err, ERR_USAGE, "\"reshape\" needs %s%zu elements, and there are %zu",
                    inferred ? "a multiple of " : "", elems, (*tensor)->elems);
    if (inferred)
        *inferred = (*tensor)->elems / elems;
    return (*tensor = tensor_reshape(arena_of(draft), *tensor, &shape, draft->err));
}

static bool permute(const struct draft *draft, const json_t *axes, const struct tensor **tensor)
{
    const size_t rank = (*tensor)->rank;
    size_t order[MAX_RANK];
    bool taken[MAX_RANK] = {0};
    if (json_array_size(axes) != rank)
        return fail(draft->err, ERR_USAGE, "\"permute\" lists %zu axes, and there are %zu",
                    json_array_size(axes), rank);
    for (size_t i = 0; i < rank; i++) {
        if (!draft_integer(draft, json_array_get(axes, i), 0, rank - 1, &order[i]))
            return false;
        if (taken[order[i]])
            return fail(draft->err, ERR_USAGE, "\"permute\" lists axis %zu twice", order[i]);
        taken[order[i]] = true;
    }
    return (*tensor = tensor_permute(arena_of(draft), *tensor, order, draft->err));
}

static bool rearrange(struct draft *draft, const char *name, const struct tensor **tensor)
{
    static const struct step {
        const char *key;
        bool (*apply)(const struct draft *, const json_t *list, const struct tensor **);
    } steps[] = {{"slice", slice}, {"reshape", reshape}, {"permute", permute}};
    for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
        const json_t *list = draft_member(draft, step->key);
        const struct tensor *before = *tensor;
        if (!list)
            continue;
        if (!json_is_array(list))
            return fail(draft->err, ERR_USAGE, "\"%s\" must be a list", step->key);
        if (!step->apply(draft, list, tensor))
            return fail_within(draft->err, "tensor " QUOTED " as %.100s", name,
                               shape_to_text(before->dims, before->rank).text);
        if (!recipes_keep(draft->recipes, STEP_BYTES + STEP_BYTES_PER_AXIS * (*tensor)->rank, draft->err))
            return false;
    }
    return true;
}

/* Quantising again is never the default. */
static bool require_stored_blocks(struct draft *draft, const char *name, const struct tensor *tensor,
                                  enum dtype dtype)
{
    return draft_member(draft, "dtype") || tensor->dtype == dtype ||
           fail(draft->err, ERR_USAGE,
                "tensor " QUOTED ": the segment splits its %s blocks of %u; give a \"dtype\" such as \"f32\"",
                name, dtypes[dtype].name, dtypes[dtype].block_elems);
}

static bool select_tensors(const struct draft *draft, const json_t *pattern, struct matches *out)
{
    return json_is_string(pattern)
               ? match_tensors(draft->recipes, json_string_value(pattern), json_string_length(pattern), out,
                               draft->err)
               : fail(draft->err, ERR_USAGE, "\"%s\" takes a tensor's name or a pattern, as a string",
                      draft->key);
}

static bool add_match(struct draft *draft, const struct entry *entry)
{
    const struct tensor *tensor = entry->tensor;
    enum dtype dtype = tensor->dtype;
    return draft_dtype(draft, &dtype) && rearrange(draft, entry->name, &tensor) &&
           require_stored_blocks(draft, entry->name, tensor, dtype) &&
           layout_add_tensor(draft->layout, entry->name, tensor, dtype, draft->err);
}

bool add_tensor_segments(struct draft *draft)
{
    struct matches matches = {0};
    bool ok = select_tensors(draft, draft_member(draft, "tensor"), &matches);
    for (size_t i = 0; ok && i < matches.list.count; i++)
        ok = add_match(draft, matches.list.items[i]);
    free(matches.list.items);
    return ok;
}

static bool require_same_shape(const struct entry *first, const struct entry *part, size_t axis,
                               struct error *err)
{
    const struct tensor *a = first->tensor, *b = part->tensor;
    bool agree = a->rank == b->rank;
    for (size_t i = 0; agree && i < a->rank; i++)
        agree = i == axis || a->dims[i] == b->dims[i];
    return agree || fail(err, ERR_USAGE,
                         "tensor " QUOTED " is %.100s and " QUOTED " is %.100s, but only axis %zu may differ",
                         part->name, shape_to_text(b->dims, b->rank).text, first->name,
                         shape_to_text(a->dims, a->rank).text, axis);
}

static bool require_joinable(struct draft *draft, const struct entry *first, const struct entry *part,
                             enum dtype dtype)
{
    const enum dtype own = part->tensor->dtype;
    if (!json_object_get(draft->object, "dtype") && own != dtype)
        return fail(draft->err, ERR_USAGE,
                    "tensor " QUOTED " is %s and " QUOTED " is %s; give a \"dtype\" for both", part->name,
                    dtypes[own].name, first->name, dtypes[dtype].name);
    return (can_convert(dtype, own) && (dtypes[dtype].class != CLASS_BLOCK || dtype_is_real(own))) ||
           fail(draft->err, ERR_USAGE, "tensor " QUOTED ": %s has no conversion to %s", part->name,
                dtypes[own].name, dtypes[dtype].name);
}

static bool read_axis(struct draft *draft, const struct entry *first, size_t *axis)
{
    const json_t *value = draft_member(draft, "axis");
    *axis = 0;
    if (first->tensor->rank == 0)
        return fail(draft->err, ERR_USAGE, "tensor " QUOTED " is a scalar, with no axis to join along",
                    first->name);
    return !value || draft_integer(draft, value, 0, first->tensor->rank - 1, axis) ||
           fail_within(draft->err, "tensor " QUOTED, first->name);
}

static bool add_joined(struct draft *draft, const struct entry *const *entries, size_t count)
{
    const struct tensor *parts[MAX_CONCAT_PARTS], *tensor;
    const struct entry *first = entries[0];
    struct origin *origin = origin_new(arena_of(draft), NULL, count, draft->err);
    enum dtype dtype = first->tensor->dtype;
    size_t axis;
    if (!origin || !draft_dtype(draft, &dtype) || !read_axis(draft, first, &axis))
        return false;
    draft->key = "concat";
    for (size_t i = 0; i < count; i++) {
        parts[i] = entries[i]->tensor;
        origin->parts[i].name = entries[i]->name;
        if (!require_same_shape(first, entries[i], axis, draft->err) ||
            !require_joinable(draft, first, entries[i], dtype))
            return false;
    }
    if (!recipes_keep(draft->recipes, STEP_BYTES * (count + 1) + (size_t)STEP_BYTES_PER_AXIS * parts[0]->rank,
                      draft->err))
        return false;
    return (tensor = tensor_concat_via(arena_of(draft), parts, count, axis, dtype == DT_F64 ? DT_F64 : DT_F32,
                                       draft->err)) &&
           rearrange(draft, first->name, &tensor) &&
           require_stored_blocks(draft, first->name, tensor, dtype) &&
           layout_add_concat(draft->layout, origin, tensor, dtype, draft->err);
}

bool add_concat_segment(struct draft *draft)
{
    const json_t *patterns = draft_member(draft, "concat");
    struct matches matches = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(patterns); i++)
        ok = select_tensors(draft, json_array_get(patterns, i), &matches) &&
             (matches.list.count <= MAX_CONCAT_PARTS ||
              fail(draft->err, ERR_UNSUPPORTED, "\"concat\" joins more tensors than the limit of %d",
                   MAX_CONCAT_PARTS));
    ok = ok &&
         (matches.list.count ? add_joined(draft, matches.list.items, matches.list.count)
                             : fail(draft->err, ERR_USAGE, "\"concat\" needs a list of at least one tensor"));
    free(matches.list.items);
    return ok;
}
