/* The raw folder of a data set of the Open Graph Benchmark, for the format `graphs`. */
#include "io/read/graph_files.h"

#include "base/hash.h"

#include <unistd.h>

typedef struct {
    pl_graph_files files;
    pl_lines node_counts, edge_counts, edges;
    PL_VEC(pl_loaded_edge) listed;
    pl_hash_table places; /* in `listed` */
} ogb_reader;

/* The folder that has the files, with a slash: this one, or its `raw`. */
static bool find_stem(const char *folder, pl_bytes *stem)
{
    static const char *const signs[] = {"edge.csv", "edge.csv.gz", "raw/edge.csv", "raw/edge.csv.gz"};
    for (size_t i = 0; i < PL_COUNT(signs); i++) {
        stem->count = 0;
        pl_printf(stem, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", signs[i]);
        if (!access(stem->at, F_OK)) {
            strrchr(stem->at, '/')[1] = '\0';
            return true;
        }
    }
    return false;
}

const pl_format *pl_format_of_graph_folder(const char *folder)
{
    pl_bytes stem = {0};
    bool found = find_stem(folder, &stem);
    pl_release(&stem);
    return found ? &pl_ogb_format : &pl_tu_format;
}

static bool open_ogb(pl_input *input, pl_error *err)
{
    ogb_reader *ogb = input->state;
    pl_graph_files *files = &ogb->files;
    files->numeric_labels = true;
    const struct {
        pl_lines *file;
        const char *name;
        bool required;
    } parts[] = {
        {&ogb->edges, "edge.csv", true},
        {&ogb->node_counts, "num-node-list.csv", true},
        {&ogb->edge_counts, "num-edge-list.csv", true},
        {&files->of_graphs.label_file, "graph-label.csv", false},
        {&files->of_nodes.label_file, "node-label.csv", false},
        {&files->of_nodes.feature_file, "node-feat.csv", false},
        {&files->of_edges.feature_file, "edge-feat.csv", false},
    };
    pl_bytes stem = {0};
    bool ok = find_stem(input->paths[0], &stem) || pl_fail(err, "%s has no edge.csv", input->paths[0]);
    for (size_t i = 0; ok && i < PL_COUNT(parts); i++)
        ok = pl_graph_file_open(parts[i].file, stem.at, parts[i].name, parts[i].required, input->lasting, err);
    pl_release(&stem);
    return ok;
}

static bool read_count(ogb_reader *ogb, pl_lines *file, int64_t *count, pl_error *err)
{
    return pl_graph_read_wholes(&ogb->files, file, count, 1, 0, "a count", err) &&
           (*count <= INT32_MAX / 2 || pl_fail_on(err, file, file->number, "this graph is too large"));
}

static bool load_edges(ogb_reader *ogb, int64_t nodes, int64_t count, pl_error *err)
{
    pl_lines *file = &ogb->edges;
    ogb->listed.count = 0;
    for (int64_t i = 0, ends[2]; i < count; i++) {
        if (!pl_graph_read_wholes(&ogb->files, file, ends, 2, 0, "two nodes' numbers, counted from 0", err))
            return false;
        if (ends[0] < 0)
            return pl_fail_on(err, file, file->number, "the file ends here, but there are more edges");
        if (ends[0] >= nodes || ends[1] >= nodes)
            return pl_fail_on(err, file, file->number, "its graph has only %lld nodes, counted from 0",
                              (long long)nodes);
        pl_push(&ogb->listed, (pl_loaded_edge){(uint32_t)ends[0], (uint32_t)ends[1], (uint32_t)i});
        if (!pl_graph_read_attributes(&ogb->files, &ogb->files.of_edges, "edges", err))
            return false;
    }
    return true;
}

typedef struct {
    const pl_loaded_edge *listed;
    pl_loaded_edge wanted;
} edge_key;

static bool is_edge(const void *key, int32_t place)
{
    const edge_key *k = key;
    return k->listed[place].source == k->wanted.source && k->listed[place].target == k->wanted.target;
}

static uint64_t hash_edge(pl_loaded_edge edge)
{
    return pl_hash_step(0, pl_hash_step(0, (uint64_t)edge.source << 32 | edge.target));
}

/* OGB lists an undirected edge once, and its loader puts the inverse after it. */
static void add_inverse_edges(ogb_reader *ogb)
{
    const pl_loaded_edge *listed = ogb->listed.at;
    pl_hash_clear(&ogb->places);
    for (size_t i = 0; i < ogb->listed.count; i++)
        pl_hash_add(&ogb->places, hash_edge(listed[i]), is_edge, &(edge_key){listed, listed[i]}, (int32_t)i);
    pl_each(edge, &ogb->listed) {
        pl_loaded_edge inverse = {edge->target, edge->source, edge->row};
        pl_push(&ogb->files.edges, *edge);
        if (pl_hash_find(&ogb->places, hash_edge(inverse), is_edge, &(edge_key){listed, inverse}) < 0)
            pl_push(&ogb->files.edges, inverse);
    }
}

static bool load(ogb_reader *ogb, int64_t nodes, pl_error *err)
{
    pl_graph_files *files = &ogb->files;
    int64_t edges;
    if (!read_count(ogb, &ogb->edge_counts, &edges, err))
        return false;
    if (edges < 0)
        return pl_fail_on(err, &ogb->edge_counts, ogb->edge_counts.number,
                          "the file ends here, but there are more graphs");
    pl_graph_files_unload(files);
    files->graph_count = 1;
    for (int64_t i = 0; i < nodes; i++) {
        pl_push(&files->node_graphs, 0);
        if (!pl_graph_read_attributes(files, &files->of_nodes, "nodes", err))
            return false;
    }
    if (!load_edges(ogb, nodes, edges, err))
        return false;
    add_inverse_edges(ogb);
    return pl_graph_read_attributes(files, &files->of_graphs, "graphs", err);
}

static pl_read_status next_ogb(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    ogb_reader *ogb = input->state;
    int64_t nodes, first_node;
    if (!read_count(ogb, &ogb->node_counts, &nodes, err) || (nodes >= 0 && !load(ogb, nodes, err)))
        return PL_READ_FAILED;
    if (nodes < 0)
        return pl_graph_file_has_ended(&ogb->files, &ogb->edge_counts, "graphs", err) &&
                       pl_graph_file_has_ended(&ogb->files, &ogb->edges, "edges", err) &&
                       pl_graph_attributes_have_ended(&ogb->files, err)
                   ? PL_READ_END
                   : PL_READ_FAILED;
    *example = (pl_example){.value = pl_graph_files_record(&ogb->files, 0, arena, &first_node),
                            .file = ogb->node_counts.name,
                            .line = ogb->node_counts.number};
    return PL_READ_EXAMPLE;
}

static void close_ogb(void *state)
{
    ogb_reader *ogb = state;
    pl_graph_files_close(&ogb->files);
    pl_lines_close(&ogb->node_counts);
    pl_lines_close(&ogb->edge_counts);
    pl_lines_close(&ogb->edges);
    pl_release(&ogb->listed);
    pl_hash_free(&ogb->places);
}

const pl_format pl_ogb_format = {"graphs",         PL_READS_PATH,    .state_size = sizeof(ogb_reader),
                                 .open = open_ogb, .next = next_ogb, .close = close_ogb};
