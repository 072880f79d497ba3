#include "views/index.h"
#include "views/table.h"

/* Doubles cannot wrap, and are exact to nine petabytes. */
struct total {
    const char *type;
    size_t tensors;
    double parameters, bytes;
};

struct listing {
    struct table table;
    struct segment_list *lines;
    pthread_mutex_t lock;
    bool measured;
    ARRAY_OF(struct total) by_type;
    struct total all;
};

/* A decoded weight has no stored bytes of its own. */
static uint64_t stored_bytes(const struct entry *entry)
{
    return is_decoded(entry) ? 0 : dtype_bytes(entry->tensor->dtype, entry->tensor->elems);
}

static void fill_row(const void *catalog, size_t index, struct row *row)
{
    const struct entry *entry = &((const struct catalog *)catalog)->entries.items[index];
    row_add_name(row, entry);
    row_add(row, "%s", entry_type_name(entry));
    row_add_shape(row, entry->tensor);
    row_add(row, "%zu", stored_bytes(entry));
}

/* The parts of a quantised weight have its bytes, and the weight has the parameters. */
static void add_to_total(struct total *total, const struct entry *entry)
{
    total->tensors++;
    total->parameters += entry->flags & IN_VIEWS ? (double)entry->tensor->elems : 0;
    total->bytes += (double)stored_bytes(entry);
}

static bool add_up(struct listing *listing, struct error *err)
{
    const struct catalog *catalog = listing->table.subject;
    listing->by_type.count = 0;
    listing->all = (struct total){.type = "total"};
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const struct entry *entry = &catalog->entries.items[i];
        const char *type = entry_type_name(entry);
        size_t at = 0;
        while (at < listing->by_type.count && strcmp(listing->by_type.items[at].type, type) != 0)
            at++;
        if (at == listing->by_type.count && !ARRAY_PUSH(&listing->by_type, err, (struct total){.type = type}))
            return false;
        add_to_total(&listing->by_type.items[at], entry);
        add_to_total(&listing->all, entry);
    }
    return true;
}

/* To awk, the second word is no dtype and the fourth no number, so sums over the rows need not skip these. */
static void emit_totals(const struct listing *listing, struct sink *sink)
{
    const struct total *all = &listing->all;
    size_t type_width = strlen(all->type);
    for (size_t i = 0; i < listing->by_type.count; i++)
        type_width = max_u64(type_width, strlen(listing->by_type.items[i].type));
    for (size_t i = 0; i <= listing->by_type.count; i++) {
        const struct total *total = i < listing->by_type.count ? &listing->by_type.items[i] : all;
        char line[256];
        snprintf(line, sizeof line, "# %s:%*s %*zu tensor%c  %*.0f parameters  %*.0f bytes\n", total->type,
                 (int)(type_width - strlen(total->type)), "", snprintf(NULL, 0, "%zu", all->tensors),
                 total->tensors, total->tensors == 1 ? ' ' : 's', snprintf(NULL, 0, "%.0f", all->parameters),
                 total->parameters, snprintf(NULL, 0, "%.0f", all->bytes), total->bytes);
        emit_text(sink, line);
    }
}

static void emit_line(const void *subject, size_t item, struct sink *sink)
{
    const struct listing *listing = subject;
    char line[ROW_BYTES];
    if (item <= listing->table.rows)
        emit_bytes(sink, line, table_line(&listing->table, item, line));
    else
        emit_totals(listing, sink);
}

static bool open_listing(void *subject, struct file *out, struct error *err)
{
    struct listing *listing = subject;
    pthread_mutex_lock(&listing->lock);
    if (!listing->measured) {
        table_measure(&listing->table);
        listing->measured = add_up(listing, err);
    }
    const bool ok = listing->measured;
    pthread_mutex_unlock(&listing->lock);
    return ok && segment_list_open(listing->lines, out, err);
}

static void free_totals(void *listing)
{
    free(((struct listing *)listing)->by_type.items);
}

bool add_index_text(struct documents *documents, const char *path, const struct catalog *catalog,
                    struct error *err)
{
    struct listing *listing = arena_allocate(documents->arena, 1, sizeof *listing, err);
    if (!listing)
        return false;
    const size_t rows = catalog->entries.count;
    *listing = (struct listing){
        {{{.heading = "NAME"}, {.heading = "DTYPE"}, {.heading = "SHAPE"}, {"BYTES", .to_right = true}},
         fill_row,
         catalog,
         rows},
        segment_list_new(documents->arena, emit_line, listing, 1 + rows + 1, err),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return listing->lines && arena_defer(documents->arena, free_totals, listing, err) &&
           documents_add(documents, (struct document){path, open_listing, listing}, err);
}
