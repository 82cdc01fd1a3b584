/* The files of a TU graph data set, NAME_A.txt and its neighbours, read into flat arrays some graphs at a time. */
#ifndef PL_TU_FILES_H
#define PL_TU_FILES_H

#include "io/read/format.h"

/* The labels and attributes of graphs, nodes or edges: a line of each for every one, where the files exist. */
typedef struct {
    pl_lines label_file, attribute_file;
    pl_ints labels; /* in `label_names` */
    PL_VEC(double) features;
    size_t width;
} pl_tu_details;

typedef struct {
    uint32_t from, to; /* among the loaded nodes */
} pl_tu_edge;

typedef struct {
    pl_lines indicator, adjacency;
    bool in_order;                    /* each graph's nodes and edges are together, so one graph is loaded at a time */
    int64_t next_graph, next_edge[2]; /* the rows that were read last and are not loaded yet; 0 at the end */
    pl_words cells;
    pl_bytes digits;

    /* What is loaded. */
    int64_t graphs_before, nodes_before;
    size_t graph_count;
    pl_ints node_graphs; /* from 0 */
    PL_VEC(pl_tu_edge) edges;
    pl_tu_details of_graphs, of_nodes, of_edges;
    pl_names label_names;
} pl_tu_files;

/* `files` starts as all zeros, and is closed whatever happens. File names go in the arena. */
bool pl_tu_open(pl_tu_files *files, const char *folder, pl_arena *names, pl_error *err);
/* Replaces what is loaded by the next graphs. At the end there are none. */
bool pl_tu_load(pl_tu_files *files, pl_error *err);
void pl_tu_close(pl_tu_files *files);

#endif
