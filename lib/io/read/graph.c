#include "io/read/graph.h"

#include "io/read/words.h"

#include <math.h>

const pl_str pl_node_keys[] = {PL_LITERAL("label"), PL_LITERAL("features"), PL_LITERAL("neighbors"),
                               PL_LITERAL("edges")};
const pl_str pl_graph_keys[] = {PL_LITERAL("label"),         PL_LITERAL("features"),    PL_LITERAL("nodes"),
                                PL_LITERAL("sources"),       PL_LITERAL("targets"),     PL_LITERAL("node_labels"),
                                PL_LITERAL("node_features"), PL_LITERAL("edge_labels"), PL_LITERAL("edge_features")};

static void link_nodes(pl_value nodes, const pl_edge *edges, size_t edge_count, pl_arena *arena)
{
    uint32_t *degrees = pl_take_zeroed(arena, uint32_t, nodes.length);
    for (size_t i = 0; i < edge_count; i++)
        degrees[edges[i].source]++;
    pl_value *room = pl_take(arena, pl_value, 2 * edge_count);
    for (size_t i = 0; i < nodes.length; room += 2 * (size_t)degrees[i++]) {
        pl_value *fields = nodes.items[i].record->fields;
        fields[PL_NODE_NEIGHBORS] = (pl_value){.kind = PL_LIST, .items = room};
        fields[PL_NODE_EDGES] = (pl_value){.kind = PL_LIST, .items = room + degrees[i]};
    }
    for (size_t i = 0; i < edge_count; i++) {
        pl_value *fields = nodes.items[edges[i].source].record->fields;
        fields[PL_NODE_NEIGHBORS].items[fields[PL_NODE_NEIGHBORS].length++] = pl_number(edges[i].target);
        fields[PL_NODE_EDGES].items[fields[PL_NODE_EDGES].length++] = edges[i].record;
    }
}

/* The whole lists of labels and of features, which are empty if no item has any. The records lie `stride` bytes apart.
 * Features are copied, since each number of an example has its own place in the input's gradient. */
static void list_attributes(const pl_value *first, size_t stride, size_t count, pl_value *lists, pl_arena *arena)
{
    pl_value labels = pl_list(arena, count), features = {.kind = PL_LIST, .items = labels.items};
    bool labelled = false;
    for (size_t i = 0; i < count; i++) {
        const pl_value *fields = ((const pl_value *)((const char *)first + i * stride))->record->fields;
        labels.items[i] = fields[PL_ITEM_LABEL];
        labelled |= fields[PL_ITEM_LABEL].kind != PL_NULL;
        size_t width = fields[PL_ITEM_FEATURES].length;
        if (width && !features.length) {
            features = pl_list(arena, count);
            for (size_t k = 0; k < count; k++)
                features.items[k] = pl_list(arena, 0);
        }
        if (width) {
            features.items[i] = pl_list(arena, width);
            memcpy(features.items[i].items, fields[PL_ITEM_FEATURES].items, width * sizeof(pl_value));
        }
    }
    lists[PL_ITEM_LABEL] = labelled ? labels : pl_list(arena, 0);
    lists[PL_ITEM_FEATURES] = features;
}

void pl_link_graph(pl_value graph, pl_value nodes, const pl_edge *edges, size_t edge_count, pl_arena *arena)
{
    link_nodes(nodes, edges, edge_count, arena);
    pl_value *fields = graph.record->fields;
    fields[PL_GRAPH_NODES] = nodes;
    fields[PL_GRAPH_SOURCES] = pl_list(arena, edge_count);
    fields[PL_GRAPH_TARGETS] = pl_list(arena, edge_count);
    for (size_t i = 0; i < edge_count; i++) {
        fields[PL_GRAPH_SOURCES].items[i] = pl_number(edges[i].source);
        fields[PL_GRAPH_TARGETS].items[i] = pl_number(edges[i].target);
    }
    list_attributes(nodes.items, sizeof(pl_value), nodes.length, fields + PL_GRAPH_NODE_LABELS, arena);
    list_attributes(edge_count ? &edges->record : NULL, sizeof *edges, edge_count, fields + PL_GRAPH_EDGE_LABELS,
                    arena);
}

pl_value pl_number_label(pl_value number, pl_arena *arena)
{
    if (isnan(number.number))
        return (pl_value){0};
    if (isinf(number.number))
        return pl_string(pl_str_of(number.number < 0 ? "-inf" : "inf"));
    pl_bytes text = {0};
    pl_value_put_json(&text, number);
    pl_value label = pl_string(pl_str_copy(arena, (pl_str){text.at, text.count}));
    pl_release(&text);
    return label;
}
