/* Field numbers are those of GraphProto, NodeProto and AttributeProto in onnx.proto.
 *
 * Most exporters keep the weights in initializers, and in Constant nodes only the shapes, masks and factors
 * of the computation. Some, such as Paddle2ONNX, keep the weights there too. So Constant nodes are tensors
 * if their floating-point elements are at least as many as all the initializers' elements. */
#include "formats/onnx/graph.h"

#include "formats/onnx/initializer.h"

enum graph_field { NODE = 1, INITIALIZER = 5, SPARSE_INITIALIZER = 15 };
enum node_field { OUTPUT = 2, OP_TYPE = 4, ATTRIBUTE = 5 };
enum attribute_field { TENSOR = 5, SUBGRAPH = 6, SUBGRAPHS = 11 };

/* Protobuf's own parser stops at 100 nested messages, and a subgraph takes three. */
enum { MAX_GRAPH_DEPTH = 64 };

struct walk {
    struct scan *scan;
    enum { INITIALIZERS, CONSTANTS } adding;
    unsigned depth; /* zero in the main graph */
    double initializer_elems, constant_floats;
};

struct node {
    struct walk *walk;
    bool is_constant;
    struct span output;
    struct field tensor; /* its number is zero if no attribute holds one */
};

static field_fn visit_graph;

/* Sibling subgraphs may use one name for different tensors. */
static const char *obstacle(const struct walk *walk)
{
    return walk->depth ? "it belongs to a subgraph; move it to the main graph" : NULL;
}

static bool walk_subgraph(struct walk *walk, const struct field *field, struct error *err)
{
    if (walk->depth == MAX_GRAPH_DEPTH)
        return fail(err, ERR_UNSUPPORTED, "subgraphs are nested past the limit of %d", MAX_GRAPH_DEPTH);
    walk->depth++;
    const bool ok = read_message(field, visit_graph, walk, err);
    walk->depth--;
    return ok;
}

static bool visit_attribute(void *context, const struct field *field, struct error *err)
{
    struct node *node = context;
    if (field->number == TENSOR)
        node->tensor = *field;
    return (field->number != SUBGRAPH && field->number != SUBGRAPHS) || walk_subgraph(node->walk, field, err);
}

static bool visit_node(void *context, const struct field *field, struct error *err)
{
    struct node *node = context;
    if (field->number == OP_TYPE)
        node->is_constant = span_equals(&field->payload, "Constant");
    if (field->number == OUTPUT)
        node->output = field->payload;
    return field->number != ATTRIBUTE || read_message(field, visit_attribute, node, err);
}

static bool walk_node(struct walk *walk, const struct field *field, struct error *err)
{
    struct node node = {.walk = walk, .output.file = field->payload.file};
    if (!read_message(field, visit_node, &node, err))
        return false;
    if (!node.is_constant || !node.tensor.number)
        return true;
    return walk->adding == CONSTANTS
               ? scan_initializer(walk->scan, &node.tensor, &node.output, obstacle(walk), err)
               : count_elements(&node.tensor, true, &walk->constant_floats, err);
}

static bool visit_graph(void *context, const struct field *field, struct error *err)
{
    struct walk *walk = context;
    if (field->number == NODE)
        return walk_node(walk, field, err);
    if (walk->adding != INITIALIZERS)
        return true;
    if (field->number == SPARSE_INITIALIZER)
        return scan_sparse_initializer(walk->scan, field, err);
    return field->number != INITIALIZER || (scan_initializer(walk->scan, field, NULL, obstacle(walk), err) &&
                                            count_elements(field, false, &walk->initializer_elems, err));
}

bool scan_graph(struct scan *scan, const struct field *field, struct error *err)
{
    struct walk walk = {.scan = scan, .adding = INITIALIZERS};
    if (!read_message(field, visit_graph, &walk, err))
        return false;
    walk.adding = CONSTANTS;
    return walk.constant_floats < walk.initializer_elems || read_message(field, visit_graph, &walk, err);
}
