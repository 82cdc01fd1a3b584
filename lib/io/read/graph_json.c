/* Graphs in JSON: networkx's node-link form, and PyTorch Geometric's fields. */
#include "io/read/graph.h"

#include "base/json.h"
#include "io/read/lines.h"
#include "io/read/words.h"

#include <math.h>

typedef struct {
    pl_arena *arena;
    pl_error *err;
    PL_VEC(pl_edge) edges;
    pl_names ids, pairs;
    pl_bytes text;
} builder;

/* How graphs, nodes or edges are spelled. The lists of names end in NULL, and the first one present counts. */
typedef struct {
    const pl_str *keys;
    size_t key_count;
    const char *const *labels, *const *features, *const *structure;
} spelling;

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
static const spelling of_graphs = {pl_graph_keys, PL_GRAPH_FIELDS, NAMES("label", "y"), NAMES("features"),
                                   NAMES("directed", "multigraph", "graph", "links", "edges", "edge_index")};
static const spelling of_nodes = {pl_node_keys, PL_NODE_FIELDS, NAMES("label", "y"), NAMES("features", "x", "feat"),
                                  NAMES("neighbors")};
static const spelling of_edges = {pl_node_keys, PL_EDGE_FIELDS, NAMES("label", "edge_label", "edge_type"),
                                  NAMES("features", "edge_attr", "feat"), NAMES("source", "target")};

static bool is_among(pl_str key, const char *const *names)
{
    while (*names && !pl_str_is(key, *names))
        names++;
    return *names;
}

static const pl_value *first_present(pl_value record, const char *const *names)
{
    for (; *names; names++) {
        const pl_value *field = pl_field(record, pl_str_of(*names));
        if (field && field->kind != PL_NULL)
            return field;
    }
    return NULL;
}

/* Tensors wrap a single label in lists. */
static pl_value to_label(pl_value value, pl_arena *arena)
{
    while (value.kind == PL_LIST && value.length == 1)
        value = value.items[0];
    if (value.kind == PL_NUMBER || value.kind == PL_BOOL)
        return pl_number_label(value, arena);
    if (value.kind != PL_LIST)
        return value;
    pl_value labels = pl_list(arena, value.length);
    for (uint32_t i = 0; i < value.length; i++)
        labels.items[i] = to_label(value.items[i], arena);
    return labels;
}

static bool to_features(const builder *b, const pl_value *value, pl_value *features)
{
    pl_value given = value ? *value : (pl_value){.kind = PL_LIST};
    *features = pl_list(b->arena, given.kind == PL_LIST ? given.length : 1);
    for (uint32_t i = 0; i < features->length; i++) {
        pl_value item = features->items[i] = given.kind == PL_LIST ? given.items[i] : given;
        if (item.kind == PL_BOOL)
            features->items[i] = pl_number(item.number);
        else if (item.kind != PL_NUMBER || !isfinite(item.number))
            return pl_fail(b->err, "feature %u is not a finite number", i);
    }
    return true;
}

/* The record of a graph, node or edge. Attributes that have no place among its own fields follow them. */
static bool describe(const builder *b, const spelling *kind, pl_value attributes, const pl_value *label,
                     const pl_value *features, pl_value *record)
{
    *record = pl_record_of(b->arena, kind->keys, kind->key_count + attributes.length);
    record->length = (uint32_t)kind->key_count;
    pl_value *fields = record->record->fields;
    pl_str *keys = NULL;
    for (uint32_t i = 0; i < attributes.length; i++) {
        pl_str key = attributes.record->keys[i];
        const pl_value *field = &attributes.record->fields[i];
        pl_value own = *record;
        own.length = (uint32_t)kind->key_count;
        bool taken = (field == label || field == features) && pl_has_parts(*field); /* x and y may be a position */
        if (taken || is_among(key, kind->structure) || pl_field(own, key))
            continue;
        if (!keys) {
            keys = pl_take(b->arena, pl_str, kind->key_count + attributes.length);
            record->record->keys = memcpy(keys, kind->keys, kind->key_count * sizeof *keys);
        }
        keys[record->length] = key;
        fields[record->length++] = *field;
    }
    fields[PL_ITEM_LABEL] = label ? to_label(*label, b->arena) : (pl_value){0};
    return to_features(b, features, &fields[PL_ITEM_FEATURES]);
}

static bool describe_by_name(const builder *b, const spelling *kind, pl_value attributes, pl_value *record)
{
    if (attributes.kind != PL_RECORD)
        return pl_fail(b->err, "it is not a JSON object");
    return describe(b, kind, attributes, first_present(attributes, kind->labels),
                    first_present(attributes, kind->features), record);
}

/* Any JSON value may be an id. The text is valid until the next call. */
static pl_str id_text(builder *b, pl_value id)
{
    b->text.count = 0;
    pl_value_put_json(&b->text, id);
    return (pl_str){b->text.at, b->text.count};
}

/* D3 gives its nodes no ids, and refers to them by name or by position. */
static bool take_nodes(builder *b, pl_value listed, bool by_name, pl_value *nodes)
{
    *nodes = pl_list(b->arena, listed.length);
    for (uint32_t i = 0; i < listed.length; i++) {
        if (!describe_by_name(b, &of_nodes, listed.items[i], &nodes->items[i]))
            return pl_fail_in(b->err, "node %u", i);
        const pl_value *id = first_present(listed.items[i], by_name ? NAMES("id", "name") : NAMES("id"));
        pl_str text = id_text(b, id ? *id : pl_number(i));
        if (pl_names_add(&b->ids, text) != (int32_t)i)
            return pl_fail(b->err, "two nodes have the id %.*s", PL_EXCERPT(text));
    }
    return true;
}

static bool find_node(builder *b, pl_value link, const char *end, uint32_t *position)
{
    const pl_value *id = pl_field(link, pl_str_of(end));
    if (!id)
        return pl_fail(b->err, "it has no %s", end);
    pl_str text = id_text(b, *id);
    int32_t found = pl_names_find(&b->ids, text);
    *position = (uint32_t)found;
    return found >= 0 || pl_fail(b->err, "its %s, %.*s, is not among the nodes", end, PL_EXCERPT(text));
}

/* As in networkx, a graph that is no multigraph has one edge for a pair of nodes, however often it is listed. */
static void add_edge(builder *b, pl_edge edge, bool simple)
{
    uint32_t pair[] = {edge.source, edge.target};
    size_t place = simple ? (size_t)pl_names_add(&b->pairs, (pl_str){(const char *)pair, sizeof pair}) : b->edges.count;
    if (place == b->edges.count)
        pl_push(&b->edges, edge);
    else
        b->edges.at[place] = edge;
}

static bool take_link(builder *b, pl_value link, bool directed, bool simple)
{
    pl_edge edge;
    if (!describe_by_name(b, &of_edges, link, &edge.record) || !find_node(b, link, "source", &edge.source) ||
        !find_node(b, link, "target", &edge.target))
        return false;
    add_edge(b, edge, simple);
    if (directed || edge.source == edge.target)
        return true;
    pl_edge back = {.source = edge.target, .target = edge.source};
    bool ok = describe_by_name(b, &of_edges, link, &back.record);
    add_edge(b, back, simple);
    return ok;
}

/* The members of "graph", and then those beside it. */
static pl_value graph_attributes(const builder *b, pl_value json)
{
    const pl_value *inner = pl_json_member(&json, "graph", PL_RECORD);
    if (!inner)
        return json;
    pl_str *keys = pl_take(b->arena, pl_str, (size_t)inner->length + json.length);
    pl_value all = pl_record_of(b->arena, keys, (size_t)inner->length + json.length);
    pl_names seen = {0};
    all.length = 0;
    for (const pl_value *from = inner; from; from = from == inner ? &json : NULL)
        for (uint32_t i = 0; i < from->length; i++)
            if (pl_names_add(&seen, from->record->keys[i]) == (int32_t)all.length) {
                keys[all.length] = from->record->keys[i];
                all.record->fields[all.length++] = from->record->fields[i];
            }
    pl_names_free(&seen);
    return all;
}

static bool from_node_link(builder *b, pl_value json, pl_value *graph, pl_value *nodes)
{
    const pl_value *links = first_present(json, NAMES("links", "edges"));
    if (!links || links->kind != PL_LIST)
        return pl_fail(b->err, "this graph has no list of links or edges, as networkx's node_link_data writes");
    const pl_value *directed = pl_json_member(&json, "directed", PL_BOOL);
    const pl_value *multigraph = pl_json_member(&json, "multigraph", PL_BOOL);
    bool by_name = links->length && pl_json_member(links->items, "source", PL_STRING);
    if (!take_nodes(b, *pl_json_member(&json, "nodes", PL_LIST), by_name, nodes))
        return false;
    for (uint32_t i = 0; i < links->length; i++)
        if (!take_link(b, links->items[i], directed && directed->number, multigraph && !multigraph->number))
            return pl_fail_in(b->err, "edge %u", i);
    return describe_by_name(b, &of_graphs, graph_attributes(b, json), graph);
}

static bool is_position(pl_value value)
{
    return value.kind == PL_NUMBER && value.number >= 0 && value.number < INT32_MAX &&
           value.number == floor(value.number);
}

/* Gives the edges their ends, and the number of nodes that those need. */
static bool take_edge_index(builder *b, const pl_value *index, size_t *needed)
{
    *needed = 0;
    if (!index || (index->kind == PL_LIST && !index->length))
        return true;
    if (index->kind != PL_LIST || index->length != 2 || index->items[0].kind != PL_LIST ||
        index->items[1].kind != PL_LIST || index->items[0].length != index->items[1].length)
        return pl_fail(b->err, "edge_index must be two lists of one length, the sources and the targets; a list of "
                               "pairs must be transposed");
    for (uint32_t i = 0; i < index->items[0].length; i++) {
        pl_value source = index->items[0].items[i], target = index->items[1].items[i];
        if (!is_position(source) || !is_position(target))
            return pl_fail(b->err, "edge %u: edge_index must hold whole numbers, from 0", i);
        pl_push(&b->edges, (pl_edge){.source = (uint32_t)source.number, .target = (uint32_t)target.number});
        *needed = PL_MAX(*needed, (size_t)fmax(source.number, target.number) + 1);
    }
    return true;
}

static bool has_rows(const builder *b, pl_value json, const pl_value *tensor, size_t rows, const char *owners)
{
    if (!tensor || (tensor->kind == PL_LIST && tensor->length == rows))
        return true;
    pl_str name = json.record->keys[tensor - json.record->fields];
    return pl_fail(b->err, "%.*s has %u rows, but there are %zu %s", PL_STR_ARG(name),
                   tensor->kind == PL_LIST ? tensor->length : 0, rows, owners);
}

static const pl_value *row_of(const pl_value *tensor, size_t row)
{
    return tensor ? &tensor->items[row] : NULL;
}

/* The fields but for those in `used`. */
static pl_value other_fields(const builder *b, pl_value json, const pl_value *const *used, size_t count)
{
    pl_str *keys = pl_take(b->arena, pl_str, json.length);
    pl_value others = pl_record_of(b->arena, keys, json.length);
    others.length = 0;
    for (uint32_t i = 0; i < json.length; i++) {
        bool is_used = false;
        for (size_t k = 0; k < count; k++)
            is_used |= used[k] == &json.record->fields[i];
        keys[others.length] = json.record->keys[i];
        others.record->fields[others.length] = json.record->fields[i];
        others.length += !is_used;
    }
    return others;
}

static bool from_tensors(builder *b, pl_value json, pl_value *graph, pl_value *nodes)
{
    enum { LARGE_GRAPH = 1 << 16, BYTES_OF_A_NODE = 160 };
    const pl_value *x = first_present(json, NAMES("x", "node_feat")), *y = first_present(json, NAMES("y"));
    const pl_value *stated = first_present(json, NAMES("num_nodes"));
    const pl_value *node_labels = first_present(json, NAMES("node_label", "node_labels"));
    const pl_value *edge_labels = first_present(json, NAMES("edge_type", "edge_labels"));
    const pl_value *edge_features = first_present(json, NAMES("edge_attr", "edge_feat"));
    size_t needed;
    if (!take_edge_index(b, first_present(json, NAMES("edge_index")), &needed))
        return false;
    if (stated && !is_position(*stated))
        return pl_fail(b->err, "num_nodes is not a whole number");
    const pl_value *per_node = x ? x : node_labels ? node_labels : pl_json_member(&json, "pos", PL_LIST);
    size_t count = stated ? (size_t)stated->number : per_node && per_node->kind == PL_LIST ? per_node->length : needed;
    if (count > LARGE_GRAPH && !pl_has_room(count * BYTES_OF_A_NODE)) /* a short line can name any number */
        return pl_fail(b->err, "there is no memory for %zu nodes", count);
    if (needed > count)
        return pl_fail(b->err, "edge_index has the node %zu, but there are %zu, counted from 0", needed - 1, count);
    if (!node_labels && y && y->kind == PL_LIST && y->length == count && count != 1)
        node_labels = y;
    if (!edge_labels && !pl_field(json, pl_str_of("edge_label_index"))) /* with it, they label other pairs */
        edge_labels = first_present(json, NAMES("edge_label"));
    if (!has_rows(b, json, x, count, "nodes") || !has_rows(b, json, node_labels, count, "nodes") ||
        !has_rows(b, json, edge_features, b->edges.count, "edges") ||
        !has_rows(b, json, edge_labels, b->edges.count, "edges"))
        return false;

    const pl_value none = {0};
    *nodes = pl_list(b->arena, count);
    for (size_t i = 0; i < count; i++)
        if (!describe(b, &of_nodes, none, row_of(node_labels, i), row_of(x, i), &nodes->items[i]))
            return pl_fail_in(b->err, "node %zu", i);
    for (size_t i = 0; i < b->edges.count; i++)
        if (!describe(b, &of_edges, none, row_of(edge_labels, i), row_of(edge_features, i), &b->edges.at[i].record))
            return pl_fail_in(b->err, "edge %zu", i);
    const pl_value *used[] = {x, stated, node_labels, edge_labels, edge_features};
    return describe_by_name(b, &of_graphs, other_fields(b, json, used, PL_COUNT(used)), graph);
}

bool pl_graph_from_json(pl_value *value, pl_arena *arena, pl_error *err)
{
    builder b = {.arena = arena, .err = err};
    pl_value json = *value, nodes;
    bool has_tensors = json.kind == PL_RECORD && first_present(json, NAMES("edge_index"));
    if (!has_tensors && !pl_json_member(&json, "nodes", PL_LIST) && !pl_json_member(&json, "x", PL_LIST))
        return pl_fail(err, "this is no graph: that is an object with nodes and links or edges, or with edge_index");
    bool ok = !has_tensors && pl_json_member(&json, "nodes", PL_LIST) ? from_node_link(&b, json, value, &nodes)
                                                                      : from_tensors(&b, json, value, &nodes);
    if (ok)
        pl_link_graph(*value, nodes, b.edges.at, b.edges.count, arena);
    pl_release(&b.edges);
    pl_release(&b.text);
    pl_names_free(&b.ids);
    pl_names_free(&b.pairs);
    return ok;
}
