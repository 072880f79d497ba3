/* A format's reader says where a file's tensors are. It reads headers only, and knows nothing of views. */
#pragma once

#include "source/source.h"
#include "tensor/catalog.h"

/* How much of a file's start a probe sees, unless the file is shorter. */
enum { PROBE_BYTES = 4096 };

/* One file being read into a catalog. */
struct scan {
    struct source *source;
    struct sources *sources; /* for the files that this one refers to; its arena owns the tensors */
    struct catalog *catalog;
    json_t *metadata;   /* an object for all that is not a tensor */
    const char *prefix; /* of names and file names: "unet/", or "" */
};

struct format {
    const char *name;
    /* When a folder holds one model in several formats, the lowest wins. */
    enum { PREFER_SAFETENSORS, PREFER_PYTORCH, PREFER_GGUF, PREFER_ONNX, PREFER_NPZ, PREFER_NPY } preference;
    /* How several files of this format in a folder can be one checkpoint. */
    enum { NUMBERED_SHARDS, OPENS_OWN_PARTS, FILE_PER_TENSOR } grouping;
    /* By content, never by extension. A file that is cut short should still match, for `scan` to say so. */
    bool (*probe)(const uint8_t *head, size_t length);
    bool (*scan)(struct scan *scan, struct error *err);
};

/* NULL if no format matches. */
const struct format *format_probe(const uint8_t *head, size_t length);

/* Reads `scan->source` in whichever format it has, or says what the file is instead. The error names the
 * file. */
const struct format *scan_file(struct scan *scan, struct error *err);

/* Adds a tensor of `scan->source`. Takes NULL for a tensor that could not be built, and names it in the
 * error. */
bool scan_add(struct scan *scan, const char *name, size_t length, const struct tensor *tensor,
              struct error *err);
/* Records a tensor that is sound but cannot be served. */
bool scan_skip(struct scan *scan, const char *name, size_t length, const char *reason, struct error *err);
/* Adds to metadata.json, taking over the value's reference. Takes NULL for a value that could not be
 * allocated. */
bool scan_note(struct scan *scan, const char *key, size_t length, json_t *value, struct error *err);
