#include "formats/pytorch/pickle.h"

#include "base/text.h"

/* clang-format off */
enum opcode {
    MARK = '(', STOP = '.', POP = '0', POP_MARK = '1', DUP = '2', BINFLOAT = 'G', INT = 'I', BININT = 'J',
    BININT1 = 'K', BININT2 = 'M', NONE = 'N', BINPERSID = 'Q', REDUCE = 'R', BINSTRING = 'T',
    SHORT_BINSTRING = 'U', BINUNICODE = 'X', BINBYTES = 'B', SHORT_BINBYTES = 'C', APPEND = 'a', BUILD = 'b',
    GLOBAL = 'c', EMPTY_DICT = '}', APPENDS = 'e', BINGET = 'h', LONG_BINGET = 'j', EMPTY_LIST = ']',
    OBJ = 'o', BINPUT = 'q', LONG_BINPUT = 'r', SETITEM = 's', TUPLE = 't', EMPTY_TUPLE = ')', SETITEMS = 'u',
    PROTO = 0x80, NEWOBJ, EXT1, EXT2, EXT4, TUPLE1, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, LONG4,
    SHORT_BINUNICODE, BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, NEWOBJ_EX, STACK_GLOBAL,
    MEMOIZE, FRAME, BYTEARRAY8,
};

/* The width of the little-endian number that follows an opcode. */
static const uint8_t operand_bytes[256] = {
    [PROTO] = 1, [BININT1] = 1, [BINGET] = 1, [BINPUT] = 1, [EXT1] = 1, [LONG1] = 1, [SHORT_BINSTRING] = 1,
    [SHORT_BINBYTES] = 1, [SHORT_BINUNICODE] = 1,
    [BININT2] = 2, [EXT2] = 2,
    [BININT] = 4, [LONG_BINGET] = 4, [LONG_BINPUT] = 4, [EXT4] = 4, [LONG4] = 4, [BINSTRING] = 4,
    [BINBYTES] = 4, [BINUNICODE] = 4,
    [BINFLOAT] = 8, [FRAME] = 8, [BINUNICODE8] = 8, [BINBYTES8] = 8, [BYTEARRAY8] = 8,
};
/* clang-format on */

enum { HIGHEST_PROTOCOL = 5, SHARED_INTEGERS = 256, MAX_LINE_BYTES = 4096 };

struct machine {
    struct pickles *pickles;
    struct cursor *cursor;
    ARRAY_OF(struct value *) stack, memo;
    ARRAY_OF(size_t) marks;
    size_t charged_slots; /* of those three */
    struct value *integers[SHARED_INTEGERS], *bools[2], *empty_tuple;
    struct error *err;
};

void *pickles_allocate(struct pickles *pickles, uint64_t bytes, struct error *err)
{
    bytes = round_up(bytes, sizeof(void *));
    pickles->arena_bytes += bytes;
    return spend_bytes(pickles->budget, bytes, err) ? arena_allocate(&pickles->arena, 1, bytes, err) : NULL;
}

bool pickles_adopt(struct pickles *pickles, void *block, uint64_t bytes, struct error *err)
{
    pickles->arena_bytes += bytes;
    return arena_defer(&pickles->arena, free, block, err) && spend_bytes(pickles->budget, bytes, err);
}

void pickles_free(struct pickles *pickles)
{
    pickles->budget->bytes -= pickles->arena_bytes;
    arena_free(&pickles->arena);
    free(pickles->references.items);
}

static bool damaged(const struct machine *m, const char *fault)
{
    return fail(m->err, ERR_CORRUPT, "the pickle is damaged at its byte %zu: %s", m->cursor->position, fault);
}

static struct value *new_value(struct machine *m, struct value value)
{
    struct value *copy = pickles_allocate(m->pickles, sizeof value, m->err);
    if (copy)
        *copy = value;
    return copy;
}

/* Takes NULL for a value that could not be made. */
static bool push(struct machine *m, struct value *value)
{
    return value && ARRAY_PUSH(&m->stack, m->err, value);
}

static bool push_new(struct machine *m, struct value value)
{
    return push(m, new_value(m, value));
}

static bool push_shared(struct machine *m, struct value **shared, struct value value)
{
    return push(m, *shared ? *shared : (*shared = new_value(m, value)));
}

static bool has_values(const struct machine *m, size_t count)
{
    const size_t floor = m->marks.count ? m->marks.items[m->marks.count - 1] : 0;
    return count <= m->stack.count - floor || damaged(m, "its stack runs empty");
}

static struct value **pop(struct machine *m, size_t count)
{
    m->stack.count -= count;
    return m->stack.items + m->stack.count;
}

static struct value *top(const struct machine *m)
{
    return m->stack.items[m->stack.count - 1];
}

/* Drops the newest mark and counts the values above it. */
static bool unmark(struct machine *m, size_t *count)
{
    if (!m->marks.count)
        return damaged(m, "a mark is missing");
    *count = m->stack.count - m->marks.items[--m->marks.count];
    return true;
}

static bool push_integer(struct machine *m, int64_t integer)
{
    const struct value value = {VALUE_INTEGER, .integer = integer};
    return (uint64_t)integer < SHARED_INTEGERS ? push_shared(m, &m->integers[integer], value)
                                               : push_new(m, value);
}

/* Of a text beyond 4 GiB nothing but its being too long matters. */
static bool push_text(struct machine *m, enum value_type type, uint64_t length)
{
    const char *text = (const char *)cursor_take(m->cursor, length, m->err);
    return text && push_new(m, (struct value){type, .count = min_u64(length, UINT32_MAX), .text = text});
}

static bool push_long(struct machine *m, uint64_t length)
{
    if (length > sizeof(int64_t))
        return push_text(m, VALUE_BIG_INTEGER, length);
    uint64_t bits;
    const unsigned spare = (64 - 8 * length) % 64;
    return cursor_uint(m->cursor, length, &bits, m->err) &&
           push_integer(m, (int64_t)(bits << spare) >> spare);
}

static bool read_line(struct machine *m, struct value *line)
{
    const uint8_t *start = m->cursor->data + m->cursor->position;
    const size_t most = min_u64(cursor_left(m->cursor), MAX_LINE_BYTES);
    const uint8_t *end = memchr(start, '\n', most);
    if (!end && most == MAX_LINE_BYTES)
        return damaged(m, "a name does not end");
    *line = (struct value){VALUE_STRING, .count = end ? (size_t)(end - start) : most, .text = (char *)start};
    return cursor_take(m->cursor, line->count + 1, m->err);
}

/* Python 2 writes integers of 33 to 64 bits in decimal. */
static bool push_decimal(struct machine *m)
{
    struct value line;
    return read_line(m, &line) && push_integer(m, decimal_of(&line));
}

static bool push_global(struct machine *m, const struct value *module, const struct value *name)
{
    if (module->type != VALUE_STRING || name->type != VALUE_STRING ||
        max_u64(module->count, name->count) > MAX_LINE_BYTES)
        return damaged(m, "a class has no proper name");
    const size_t length = module->count + 1 + name->count;
    char *text = pickles_allocate(m->pickles, length + 1, m->err);
    if (!text)
        return false;
    memcpy(mempcpy(mempcpy(text, module->text, module->count), ".", 1), name->text, name->count);
    return push_new(m, (struct value){VALUE_GLOBAL, .count = length, .text = text});
}

/* A container's room follows from its count: exact while small, then a power of two. */
static size_t capacity_for(size_t count)
{
    return count <= 8 ? count : (size_t)1 << (64 - __builtin_clzll(count - 1));
}

static bool extend(struct machine *m, struct value *container, struct value *const *items, size_t count)
{
    const size_t total = container->count + count;
    if (total > capacity_for(container->count)) {
        struct value **grown = pickles_allocate(m->pickles, capacity_for(total) * sizeof(void *), m->err);
        if (!grown)
            return false;
        for (size_t i = 0; i < container->count; i++)
            grown[i] = container->items[i];
        container->items = grown;
    }
    for (size_t i = 0; i < count; i++)
        container->items[container->count++] = items[i];
    return true;
}

static bool push_tuple(struct machine *m, size_t count)
{
    struct value *tuple = has_values(m, count) ? new_value(m, (struct value){.type = VALUE_LIST}) : NULL;
    return tuple && extend(m, tuple, pop(m, count), count) && push(m, tuple);
}

/* Moves the top `count` values into the container below them. */
static bool fill(struct machine *m, enum value_type type, size_t count)
{
    if (!has_values(m, count + 1))
        return false;
    struct value *const *items = pop(m, count);
    struct value *target = top(m);
    if (target->type == VALUE_OBJECT) {
        struct object *object = target->object;
        if (!object->contents && !(object->contents = new_value(m, (struct value){.type = type})))
            return false;
        target = object->contents;
    }
    if (target->type != type || (type == VALUE_DICT && count % 2))
        return damaged(m, "items do not suit their container");
    return extend(m, target, items, count);
}

/* Python 2 passes an OrderedDict its items as a list of pairs. */
static bool push_dict(struct machine *m, const struct value *pairs)
{
    if (!push_new(m, (struct value){.type = VALUE_DICT}))
        return false;
    const struct value *pair;
    for (size_t i = 0; (pair = list_item(pairs, i)) && list_item(pair, 1); i++)
        if (!extend(m, top(m), pair->items, 2))
            return false;
    return true;
}

static bool stands_for_its_argument(const char *name)
{
    static const char *const names[] = {"builtins.set",          "__builtin__.set", "builtins.frozenset",
                                        "__builtin__.frozenset", "torch.Size",      "collections.Counter"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return starts_with(name, "torch.jit._pickle.");
}

/* Calls that only spell a container become that container. */
static bool push_call(struct machine *m, struct value *callable, struct value *arguments)
{
    const char *name = global_name(callable);
    if (strcmp(name, "collections.OrderedDict") == 0 || strcmp(name, "collections.defaultdict") == 0)
        return push_dict(m, list_item(arguments, 0));
    if (list_item(arguments, 0) && stands_for_its_argument(name))
        return push(m, arguments->items[0]);
    /* dill, which Ultralytics saves with, spells a built-in class as a call. */
    if (strcmp(name, "dill._dill._load_type") == 0 && list_item(arguments, 0))
        return push_global(m, &(struct value){VALUE_STRING, .count = strlen("builtins"), .text = "builtins"},
                           arguments->items[0]);
    struct object *object = pickles_allocate(m->pickles, sizeof *object, m->err);
    if (!object)
        return false;
    /* A module traced by torch.fx passes its attributes as an argument. */
    *object = strcmp(name, "torch.fx.graph_module.reduce_graph_module") == 0
                  ? (struct object){callable, .state = list_item(arguments, 0)}
                  : (struct object){callable, .arguments = arguments};
    return push_new(m, (struct value){VALUE_OBJECT, .object = object});
}

static bool call(struct machine *m)
{
    if (!has_values(m, 2))
        return false;
    struct value *const *operands = pop(m, 2);
    return push_call(m, operands[0], operands[1]);
}

/* Keyword arguments stand as the state, unless one follows. */
static bool call_with_keywords(struct machine *m)
{
    struct value *keywords = has_values(m, 3) ? *pop(m, 1) : NULL;
    if (!keywords || !call(m))
        return false;
    if (top(m)->type == VALUE_OBJECT)
        top(m)->object->state = keywords;
    return true;
}

/* The state of a plain container, such as a state dict's version numbers, is dropped. */
static bool build(struct machine *m)
{
    struct value *state = has_values(m, 2) ? *pop(m, 1) : NULL;
    if (!state || top(m)->type != VALUE_OBJECT)
        return state;
    /* A NumPy array of objects is no more than the list in its state. */
    if (value_is(list_item(state, 4), VALUE_LIST) &&
        ends_with(object_class(top(m)), "multiarray._reconstruct"))
        *top(m)->object = (struct object){top(m)->object->callable, .state = state->items[4]};
    else
        top(m)->object->state = state;
    return true;
}

static bool push_persistent(struct machine *m)
{
    struct value *id = has_values(m, 1) ? *pop(m, 1) : NULL;
    return id && spend_bytes(m->pickles->budget, sizeof(void *), m->err) &&
           push_new(m, (struct value){VALUE_PERSISTENT, .id = id}) &&
           ARRAY_PUSH(&m->pickles->references, m->err, top(m));
}

/* Picklers count up from 0 or 1, so an index beyond the bytes read so far is damage. */
static bool remember(struct machine *m, uint64_t index)
{
    if (index > m->cursor->position || index > m->memo.count + MIB)
        return damaged(m, "a memo index is out of range");
    while (m->memo.count <= index)
        if (!ARRAY_PUSH(&m->memo, m->err, NULL))
            return false;
    return has_values(m, 1) && (m->memo.items[index] = top(m));
}

static bool recall(struct machine *m, uint64_t index)
{
    return index < m->memo.count && m->memo.items[index] ? push(m, m->memo.items[index])
                                                         : damaged(m, "it refers to an object that it lacks");
}

/* clang-format off */
static bool step(struct machine *m, uint8_t opcode, uint64_t operand)
{
    struct value module, name;
    size_t count;
    switch (opcode) {
    case PROTO:
        return operand <= HIGHEST_PROTOCOL ||
               fail(m->err, ERR_UNSUPPORTED, "pickle protocol %zu is unknown", operand);
    case FRAME: return true;
    case MARK: return ARRAY_PUSH(&m->marks, m->err, m->stack.count);
    case POP: return has_values(m, 1) && pop(m, 1);
    case POP_MARK: return unmark(m, &count) && pop(m, count);
    case DUP: return has_values(m, 1) && push(m, top(m));
    case BINPUT: case LONG_BINPUT: return remember(m, operand);
    case MEMOIZE: return remember(m, m->memo.count);
    case BINGET: case LONG_BINGET: return recall(m, operand);

    case NONE: return push_new(m, (struct value){.type = VALUE_NONE});
    case NEWTRUE: case NEWFALSE:
        return push_shared(m, &m->bools[opcode - NEWTRUE], (struct value){VALUE_BOOL, .integer = opcode == NEWTRUE});
    case BININT: case BININT1: case BININT2: return push_integer(m, (int32_t)operand);
    case LONG1: case LONG4: return push_long(m, operand);
    case INT: return push_decimal(m);
    case BINFLOAT: return push_new(m, (struct value){VALUE_REAL, .integer = (int64_t)__builtin_bswap64(operand)});
    case BINSTRING: case SHORT_BINSTRING: case BINUNICODE: case SHORT_BINUNICODE: case BINUNICODE8:
        return push_text(m, VALUE_STRING, operand);
    case BINBYTES: case SHORT_BINBYTES: case BINBYTES8: case BYTEARRAY8: return push_text(m, VALUE_BYTES, operand);

    case EMPTY_TUPLE: return push_shared(m, &m->empty_tuple, (struct value){.type = VALUE_LIST});
    case EMPTY_LIST: case EMPTY_SET: return push_tuple(m, 0);
    case TUPLE1: case TUPLE2: case TUPLE3: return push_tuple(m, opcode - TUPLE1 + 1);
    case TUPLE: case FROZENSET: return unmark(m, &count) && push_tuple(m, count);
    case EMPTY_DICT: return push_dict(m, NULL);
    case APPEND: return fill(m, VALUE_LIST, 1);
    case APPENDS: case ADDITEMS: return unmark(m, &count) && fill(m, VALUE_LIST, count);
    case SETITEM: return fill(m, VALUE_DICT, 2);
    case SETITEMS: return unmark(m, &count) && fill(m, VALUE_DICT, count);

    case GLOBAL: return read_line(m, &module) && read_line(m, &name) && push_global(m, &module, &name);
    case STACK_GLOBAL: return has_values(m, 2) && (name = **pop(m, 1), push_global(m, *pop(m, 1), &name));
    case EXT1: case EXT2: case EXT4: return push_new(m, (struct value){VALUE_GLOBAL, .text = ""});
    case REDUCE: case NEWOBJ: return call(m);
    case NEWOBJ_EX: return call_with_keywords(m);
    case OBJ: return has_values(m, 1) && unmark(m, &count) && push_tuple(m, count - 1) && call(m);
    case BUILD: return build(m);
    case BINPERSID: return push_persistent(m);
    default:
        return fail(m->err, ERR_CORRUPT, "the pickle is damaged at its byte %zu, or older than protocol 2: "
                    "opcode 0x%02x is unknown", m->cursor->position - 1, opcode);
    }
}
/* clang-format on */

static bool charge_step(struct machine *m)
{
    const size_t slots = m->stack.count + m->memo.count + m->marks.count;
    if (slots > m->charged_slots) {
        const size_t added = slots - m->charged_slots;
        m->charged_slots = slots;
        if (!spend_bytes(m->pickles->budget, added * sizeof(void *), m->err))
            return false;
    }
    return spend_steps(m->pickles->budget, 1, m->err);
}

static bool run(struct machine *m)
{
    for (uint64_t opcode, operand; cursor_uint(m->cursor, 1, &opcode, m->err);) {
        if (opcode == STOP)
            return has_values(m, 1);
        if (!cursor_uint(m->cursor, operand_bytes[opcode], &operand, m->err) || !step(m, opcode, operand) ||
            !charge_step(m))
            break;
    }
    return false;
}

struct value *pickle_read(struct pickles *pickles, struct cursor *cursor, struct error *err)
{
    struct machine m = {pickles, cursor, .err = err};
    const uint64_t start = cursor->position;
    const bool ok = array_reserve(&m.stack.items, &m.stack.capacity, 1, sizeof(void *), err) && run(&m);
    struct value *root = ok ? top(&m) : NULL;
    pickles->pickled_bytes += cursor->position - start;
    pickles->budget->bytes -= m.charged_slots * sizeof(void *);
    free(m.stack.items);
    free(m.memo.items);
    free(m.marks.items);
    return root;
}
