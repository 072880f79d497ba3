#include "formats/gguf/ollama.h"

#include <limits.h>

#include "base/json.h"
#include "base/text.h"

#define LAYER_TYPE "application/vnd.ollama.image."
#define DIGEST_PREFIX "sha256:"

/* A manifest lists a handful of layers in 200 bytes each. */
enum { MAX_MANIFEST_MIB = 1 };
enum { DIGEST_DIGITS = 64 };

bool is_ollama_manifest(const uint8_t *head, size_t length)
{
    static const char mark[] = "\"" LAYER_TYPE;
    return length && memchr(head, '{', min_u64(length, 8)) && !memchr(head, '\0', length) &&
           memmem(head, length, mark, strlen(mark));
}

/* The digest becomes part of a path, so it may hold nothing but hexadecimal digits. */
static bool find_model_digits(const json_t *manifest, const char **digits, struct error *err)
{
    const json_t *layers = json_object_get(manifest, "layers");
    const char *digest = NULL;
    size_t models = 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *type = json_string_value(json_object_get(layer, "mediaType"));
        if (type && strcmp(type, LAYER_TYPE "model") == 0) {
            digest = json_string_value(json_object_get(layer, "digest"));
            models++;
        }
    }
    if (models != 1)
        return fail(err, ERR_UNSUPPORTED, "this Ollama manifest has %zu GGUF model layers, not one", models);
    *digits = digest && starts_with(digest, DIGEST_PREFIX) ? digest + strlen(DIGEST_PREFIX) : "";
    return (strspn(*digits, "0123456789abcdefABCDEF") == DIGEST_DIGITS && !(*digits)[DIGEST_DIGITS]) ||
           fail(err, ERR_CORRUPT,
                "the model layer's digest is not " DIGEST_PREFIX " and %d hexadecimal digits", DIGEST_DIGITS);
}

static const char *blob_path(struct arena *arena, const char *manifest, const char *digits, struct error *err)
{
    enum { LEVELS_BELOW_MODELS = 5 };
    char models[PATH_MAX];
    if (!realpath(manifest, models)) {
        set_system_error(err, "finding its folder");
        return NULL;
    }
    char *slash;
    for (size_t level = 0; level < LEVELS_BELOW_MODELS && (slash = strrchr(models, '/')); level++)
        *slash = '\0';
    return arena_printf(arena, err, "%s/blobs/sha256-%s", models, digits);
}

struct source *ollama_open_model(struct sources *sources, struct source *manifest, struct error *err)
{
    if (manifest->map.size > MAX_MANIFEST_MIB * MIB) {
        set_error(err, ERR_UNSUPPORTED, "larger than the limit of %d MiB for an Ollama manifest",
                  MAX_MANIFEST_MIB);
        return NULL;
    }
    json_t *json = parse_json((const char *)manifest->map.data, manifest->map.size, 0, err);
    const char *digits;
    const char *path = json && find_model_digits(json, &digits, err)
                           ? blob_path(sources->arena, manifest->path, digits, err)
                           : NULL;
    json_decref(json);
    struct source *blob = path ? sources_open(sources, path, err) : NULL;
    if (path && !blob)
        prefix_error(err,
                     "the model's blob cannot be read; name the manifest in Ollama's own folder, or pull "
                     "the model again");
    return blob;
}
