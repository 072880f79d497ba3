#include "views/view.h"

#include "views/tensor_views.h"

static bool open_stored(const struct view *view, const struct entry *entry, struct file *out,
                        struct error *err)
{
    (void)view, (void)err;
    *out = tensor_file(entry->name, entry->tensor, entry->tensor->dtype);
    return true;
}

static bool open_converted(const struct view *view, const struct entry *entry, struct file *out,
                           struct error *err)
{
    if (entry->flags & NEVER_PACKED && dtypes[view->dtype].class == CLASS_BLOCK)
        return fail(err, ERR_ABSENT, "a fused bias is never packed; read it from fused/f32/");
    *out = tensor_file(entry->name, entry->tensor, view->dtype);
    return require_convertible(entry->tensor, view->dtype, err);
}

const struct view views[] = {
    {"tensors", "", open_stored, .shows = IN_STORED},
    {"f32", "", open_converted, DT_F32, IN_VIEWS},
    {"f16", "", open_converted, DT_F16, IN_VIEWS},
    {"bf16", "", open_converted, DT_BF16, IN_VIEWS},
    {"f64", "", open_converted, DT_F64, IN_VIEWS},
    {"packed/q8_0", "", open_converted, DT_Q8_0, IN_VIEWS},
    {"packed/q4_0", "", open_converted, DT_Q4_0, IN_VIEWS},
    {"packed/q4_1", "", open_converted, DT_Q4_1, IN_VIEWS},
    {"packed/q5_0", "", open_converted, DT_Q5_0, IN_VIEWS},
    {"packed/q5_1", "", open_converted, DT_Q5_1, IN_VIEWS},
    {"packed/q2_k", "", open_converted, DT_Q2_K, IN_VIEWS},
    {"packed/q3_k", "", open_converted, DT_Q3_K, IN_VIEWS},
    {"packed/q4_k", "", open_converted, DT_Q4_K, IN_VIEWS},
    {"packed/q5_k", "", open_converted, DT_Q5_K, IN_VIEWS},
    {"packed/q6_k", "", open_converted, DT_Q6_K, IN_VIEWS},
    {"packed/iq4_nl", "", open_converted, DT_IQ4_NL, IN_VIEWS},
    {"packed/iq4_xs", "", open_converted, DT_IQ4_XS, IN_VIEWS},
    {"npy", ".npy", open_npy, .shows = IN_VIEWS},
    {"text", ".csv", open_text, DT_F64, IN_VIEWS},
    {"stats", ".json", open_stats, DT_F64, IN_VIEWS},
    {"images", ".png", open_image, DT_F64, IN_VIEWS},
};

const size_t view_count = COUNT_OF(views);

static const char *why_hidden(const struct entry *entry)
{
    if (!(entry->flags & IN_VIEWS))
        return "it is one part of a quantised weight, and only in tensors/";
    if (!entry->origin)
        return "its stored blocks do not survive transposing; read it from a converted view such as f32/";
    return entry->origin->scheme
               ? "it is decoded from several tensors; read it from a converted view such as f32/"
               : "its parts are decoded or have different dtypes; read it from a converted view such as f32/";
}

bool view_open(const struct view *view, const struct entry *entry, struct file *out, struct error *err)
{
    return entry->flags & view->shows ? view->open(view, entry, out, err)
                                      : fail(err, ERR_ABSENT, "%s", why_hidden(entry));
}
