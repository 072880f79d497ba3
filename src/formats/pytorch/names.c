/* The first pass visits each value once and keeps only the edges that lead to tensors, so the second, which
 * follows every path, costs no more than the names that it writes. */
#include "formats/pytorch/names.h"

#include "formats/pytorch/members.h"
#include "formats/pytorch/rebuild.h"

enum {
    MAX_DEPTH = 1000, /* Python's own limit on recursion */
    /* Sharing can give a pickle this many names, plus one for each of its bytes. */
    SPARE_NAMES = 1 << 16,
};

/* A value's mark: one of these, or FIRST_BRANCH plus its index among the branches. */
enum { UNSEEN, BARREN, LEAF, FIRST_BRANCH };

struct edge {
    const char *key;
    struct value *value;
    struct edge *next;
    size_t key_length;
};

struct branch {
    struct edge *edges;
    uint32_t names;
    bool is_tensor;
};

struct search {
    struct contents *contents;
    ARRAY_OF(struct branch) branches;
    size_t depth;
    char name[MAX_NAME_BYTES];
    struct names *out;
    struct error *err;
};

struct growing {
    struct search *search;
    struct branch branch;
    struct edge **end;
};

static size_t names_under(const struct search *s, const struct value *value)
{
    return value->mark >= FIRST_BRANCH ? s->branches.items[value->mark - FIRST_BRANCH].names
                                       : value->mark == LEAF;
}

static char *keep_text(const struct search *s, const char *text, size_t length)
{
    char *copy = pickles_allocate(&s->contents->pickles, length, s->err);
    return copy ? memcpy(copy, text, length) : NULL;
}

static bool count_names(const struct search *s, uint32_t *total, size_t added)
{
    *total += added;
    if (*total > MAX_TENSORS)
        return fail(s->err, ERR_UNSUPPORTED, "more tensors than the limit of %d", MAX_TENSORS);
    return *total <= SPARE_NAMES + s->contents->pickles.pickled_bytes ||
           fail(s->err, ERR_UNSUPPORTED,
                "shared references give the tensors more names than the limit of %d plus one for each byte "
                "of the pickle",
                SPARE_NAMES);
}

static bool survey(struct search *s, struct value *value);

static bool survey_member(void *context, const struct member *member)
{
    struct growing *growing = context;
    struct search *s = growing->search;
    if (!member->in_state || member->value->being_visited)
        return true;
    if (!survey(s, member->value))
        return false;
    if (member->value->mark == BARREN)
        return true;
    struct key_text key;
    member_key(member, &key);
    struct edge *edge = pickles_allocate(&s->contents->pickles, sizeof *edge, s->err);
    if (!edge || (key.text == key.buffer && !(key.text = keep_text(s, key.text, key.length))))
        return false;
    *edge = (struct edge){key.text, member->value, .key_length = key.length};
    *growing->end = edge;
    growing->end = &edge->next;
    return count_names(s, &growing->branch.names, names_under(s, member->value));
}

static bool survey(struct search *s, struct value *value)
{
    if (value->mark != UNSEEN)
        return true;
    if (s->depth == MAX_DEPTH)
        return fail(s->err, ERR_UNSUPPORTED, "the pickle nests deeper than the limit of %d", MAX_DEPTH);
    const bool tensor = is_tensor(value);
    struct growing growing = {s, {.names = tensor, .is_tensor = tensor}, &growing.branch.edges};
    s->depth++;
    value->being_visited = true;
    const bool ok = visit_members(s->contents, value, survey_member, &growing, s->err);
    value->being_visited = false;
    s->depth--;
    if (!ok || !growing.branch.edges) {
        value->mark = tensor ? LEAF : BARREN;
        return ok;
    }
    value->mark = FIRST_BRANCH + s->branches.count;
    return spend_bytes(s->contents->pickles.budget, sizeof growing.branch, s->err) &&
           ARRAY_PUSH(&s->branches, s->err, growing.branch);
}

/* `start` is where the key goes: past the name so far and its dot. */
static bool write_key(struct search *s, size_t start, const char *key, size_t length)
{
    if (start + length > MAX_NAME_BYTES)
        return fail(s->err, ERR_UNSUPPORTED, "a tensor's name is longer than the limit of %d bytes",
                    MAX_NAME_BYTES);
    if (start)
        s->name[start - 1] = '.';
    memcpy(s->name + start, key, length);
    return spend_steps(s->contents->pickles.budget, 1, s->err);
}

static bool list_names(struct search *s, const struct value *value, size_t start, bool is_part)
{
    const struct branch branch = value->mark >= FIRST_BRANCH
                                     ? s->branches.items[value->mark - FIRST_BRANCH]
                                     : (struct branch){.is_tensor = value->mark == LEAF};
    if (branch.is_tensor) {
        const char *name = keep_text(s, s->name, start - 1);
        if (!name)
            return false;
        s->out->items[s->out->count++] = (struct named){name, value, start - 1, is_part};
    }
    for (const struct edge *edge = branch.edges; edge; edge = edge->next)
        if (!write_key(s, start, edge->key, edge->key_length) ||
            !list_names(s, edge->value, start + edge->key_length + 1, is_part || branch.is_tensor))
            return false;
    return true;
}

static int compare_names(const struct named *a, const struct named *b)
{
    return compare_texts(a->name, a->length, b->name, b->length);
}

static int compare_places(const void *left, const void *right)
{
    const struct named *a = *(struct named *const *)left, *b = *(struct named *const *)right;
    const int order = compare_names(a, b);
    return order ? order : (a > b) - (a < b);
}

static bool add_number(const struct search *s, struct named *named, size_t number)
{
    char name[MAX_NAME_BYTES + 24];
    named->length += sprintf(mempcpy(name, named->name, named->length), "~%zu", number);
    return (named->name = keep_text(s, name, named->length));
}

/* {"a.b": x, "a": {"b": y}} is a sound checkpoint, and some dict classes save each item twice. */
static bool settle_clashes(struct search *s)
{
    const size_t count = s->out->count;
    struct named **sorted = allocate(count, sizeof(void *), s->err);
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &s->out->items[i];
    qsort(sorted, count, sizeof(void *), compare_places);
    bool ok = true;
    for (size_t i = 1, first = 0, number = 1; ok && i < count; i++) {
        if (compare_names(sorted[first], sorted[i]) != 0) {
            first = i;
            number = 1;
        } else if (sorted[i]->value == sorted[first]->value) {
            sorted[i]->value = NULL;
        } else {
            ok = add_number(s, sorted[i], ++number);
        }
    }
    free(sorted);
    return ok;
}

bool find_tensors(struct contents *contents, const struct value *prefix, struct names *out, struct error *err)
{
    struct search s = {contents, .out = out, .err = err};
    struct value *root = contents->root;
    const bool ok = array_reserve(&s.branches.items, &s.branches.capacity, 1, sizeof(struct branch), err) &&
                    survey(&s, root) &&
                    (out->items = pickles_allocate(&contents->pickles,
                                                   names_under(&s, root) * sizeof *out->items, err)) &&
                    (!prefix || write_key(&s, 0, prefix->text, prefix->count)) &&
                    list_names(&s, root, prefix ? prefix->count + 1 : 0, false) && settle_clashes(&s);
    free(s.branches.items);
    return ok;
}
