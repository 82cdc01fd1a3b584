/* Folders of graphs, TU's and OGB's: files with a row of numbers for each graph, node or edge. A format loads some
 * graphs at a time into flat arrays, and this makes their records. */
#ifndef PL_GRAPH_FILES_H
#define PL_GRAPH_FILES_H

#include "base/groups.h"
#include "io/read/format.h"
#include "io/read/graph.h"

/* The labels and features of graphs, nodes or edges: a row of each for every one, where the files exist. */
typedef struct {
    pl_lines label_file, feature_file;
    pl_ints labels; /* in `label_names` */
    PL_VEC(double) features;
    size_t width;
} pl_graph_attributes;

typedef struct {
    uint32_t source, target; /* among the loaded nodes */
    uint32_t row;            /* among the loaded edge attributes */
} pl_loaded_edge;

/* All zeros is closed. */
typedef struct {
    pl_graph_attributes of_graphs, of_nodes, of_edges;
    bool numeric_labels; /* a row of labels is a table's: one number, or one for each task */
    pl_words cells;
    pl_bytes digits;

    /* What is loaded. */
    size_t graph_count;
    pl_ints node_graphs; /* from 0 */
    PL_VEC(pl_loaded_edge) edges;
    pl_names label_names;

    pl_groups nodes_by_graph, edges_by_graph; /* if several graphs are loaded */
    pl_ints positions;                        /* of each node in its graph */
    PL_VEC(pl_edge) linked;
} pl_graph_files;

/* Opens STEM NAME, or the same with .gz. A file that is absent and not required keeps a null name. */
bool pl_graph_file_open(pl_lines *file, const char *stem, const char *name, bool required, pl_arena *names,
                        pl_error *err);
/* Reads a row of `count` whole numbers, from `least` on, which are all -1 at the end. `what` is for the message. */
bool pl_graph_read_wholes(pl_graph_files *files, pl_lines *file, int64_t *numbers, size_t count, int64_t least,
                          const char *what, pl_error *err);
/* Loads the next row of each file. `owners` is "graphs", "nodes" or "edges". */
bool pl_graph_read_attributes(pl_graph_files *files, pl_graph_attributes *attributes, const char *owners,
                              pl_error *err);
bool pl_graph_file_has_ended(pl_graph_files *files, pl_lines *file, const char *owners, pl_error *err);
bool pl_graph_attributes_have_ended(pl_graph_files *files, pl_error *err);

void pl_graph_files_unload(pl_graph_files *files);
/* Call it for each loaded graph in turn, from 0. `first_node` is among the loaded ones, or -1 if it has none. */
pl_value pl_graph_files_record(pl_graph_files *files, size_t graph, pl_arena *arena, int64_t *first_node);
void pl_graph_files_close(pl_graph_files *files);

#endif
