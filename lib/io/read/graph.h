/* The record of a graph, which every format of graphs gives. */
#ifndef PL_READ_GRAPH_H
#define PL_READ_GRAPH_H

#include "base/value.h"

/* Graphs, nodes and edges all start with a label and features. An edge has no more. */
enum { PL_ITEM_LABEL, PL_ITEM_FEATURES, PL_EDGE_FIELDS };
enum { PL_NODE_NEIGHBORS = PL_EDGE_FIELDS, PL_NODE_EDGES, PL_NODE_FIELDS };
enum {
    PL_GRAPH_NODES = PL_EDGE_FIELDS,
    PL_GRAPH_SOURCES,
    PL_GRAPH_TARGETS,
    PL_GRAPH_NODE_LABELS,
    PL_GRAPH_NODE_FEATURES,
    PL_GRAPH_EDGE_LABELS,
    PL_GRAPH_EDGE_FEATURES,
    PL_GRAPH_FIELDS
};
extern const pl_str pl_node_keys[PL_NODE_FIELDS], pl_graph_keys[PL_GRAPH_FIELDS];

typedef struct {
    uint32_t source, target; /* positions in the list of nodes */
    pl_value record;
} pl_edge;

/* Sets the fields of a graph and of its nodes that follow from the edges. Their labels and features are set already. */
void pl_link_graph(pl_value graph, pl_value nodes, const pl_edge *edges, size_t edge_count, pl_arena *arena);

/* A class or target as a label: 1 and 1.0 are both "1", and NaN is null. */
pl_value pl_number_label(pl_value number, pl_arena *arena);

/* Replaces parsed JSON, in networkx's node-link form or PyTorch Geometric's, by its graph. */
bool pl_graph_from_json(pl_value *value, pl_arena *arena, pl_error *err);

#endif
