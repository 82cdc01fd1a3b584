/* The format `tu`: a folder with NAME_A.txt, NAME_graph_indicator.txt, and any labels and attributes. */
#include "io/read/graph_files.h"

#include <dirent.h>
#include <errno.h>

typedef struct {
    pl_graph_files files;
    pl_lines indicator, adjacency;
    bool in_order;                    /* each graph's nodes and edges are together, so one graph is loaded at a time */
    int64_t next_graph, next_edge[2]; /* the rows that were read last and are not loaded yet; -1 at the end */
    int64_t graphs_before, nodes_before; /* those that are loaded */
    size_t given;                        /* of the loaded graphs */
} tu_reader;

static bool fail_no_folder(const char *path, pl_error *err)
{
    if (errno != ENOTDIR)
        return pl_fail(err, "%s: %s; the format tu reads a folder", path, strerror(errno));
    pl_lines file;
    if (pl_lines_open(&file, path, (pl_idle_hook){0}, err) && pl_lines_next(&file, err) != PL_READ_FAILED)
        pl_error_set(err, "%s: the format tu reads a folder, and this is a file; graphs in JSON need -f graphs", path);
    pl_lines_close(&file);
    return false;
}

/* The folder's path and the NAME that its files share. */
static bool find_stem(const char *folder, pl_bytes *stem, pl_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return fail_no_folder(folder, err);
    pl_names names = {0};
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *end = strstr(entry->d_name, "_A.txt");
        if (end && entry->d_name[0] != '.' && (!strcmp(end, "_A.txt") || !strcmp(end, "_A.txt.gz")))
            pl_names_add(&names, (pl_str){entry->d_name, (size_t)(end - entry->d_name)});
    }
    closedir(listing);
    size_t count = names.names.count;
    if (count == 1)
        pl_printf(stem, "%s%s%s_", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", names.names.at[0].at);
    pl_names_free(&names);
    return count == 1 || pl_fail(err, "%s: a TU folder has one file NAME_A.txt, but this has %zu%s", folder, count,
                                 count ? "" : "; one of OGB's has edge.csv, and needs -f graphs");
}

static bool read_node(tu_reader *tu, pl_error *err)
{
    return pl_graph_read_wholes(&tu->files, &tu->indicator, &tu->next_graph, 1, 1, "a graph's number, counted from 1",
                                err);
}

static bool read_edge(tu_reader *tu, pl_error *err)
{
    return pl_graph_read_wholes(&tu->files, &tu->adjacency, tu->next_edge, 2, 1, "two nodes' numbers, counted from 1",
                                err);
}

static bool start_structure(tu_reader *tu, const char *stem, pl_arena *names, pl_error *err)
{
    pl_lines_close(&tu->indicator);
    pl_lines_close(&tu->adjacency);
    return pl_graph_file_open(&tu->indicator, stem, "graph_indicator.txt", true, names, err) &&
           pl_graph_file_open(&tu->adjacency, stem, "A.txt", true, names, err) && read_node(tu, err) &&
           read_edge(tu, err);
}

/* A first pass over the structure, which keeps nothing. */
static bool find_order(tu_reader *tu, pl_error *err)
{
    tu->in_order = true;
    for (int64_t nodes = 0; tu->in_order && tu->next_graph > 0;) {
        int64_t graph = tu->next_graph;
        int64_t nodes_before = nodes;
        for (; tu->next_graph == graph; nodes++)
            if (!read_node(tu, err))
                return false;
        tu->in_order = tu->next_graph < 0 || tu->next_graph > graph;
        bool only_graph = !nodes_before && tu->next_graph < 0; /* its edges are checked as they are loaded */
        while (!only_graph && tu->in_order && tu->next_edge[0] > 0 && tu->next_edge[0] <= nodes) {
            tu->in_order = tu->next_edge[0] > nodes_before;
            if (!read_edge(tu, err))
                return false;
        }
    }
    return true;
}

static bool open_tu(pl_input *input, pl_error *err)
{
    tu_reader *tu = input->state;
    pl_graph_files *files = &tu->files;
    const struct {
        pl_lines *file;
        const char *name;
    } optional[] = {
        {&files->of_graphs.label_file, "graph_labels.txt"}, {&files->of_graphs.feature_file, "graph_attributes.txt"},
        {&files->of_nodes.label_file, "node_labels.txt"},   {&files->of_nodes.feature_file, "node_attributes.txt"},
        {&files->of_edges.label_file, "edge_labels.txt"},   {&files->of_edges.feature_file, "edge_attributes.txt"},
    };
    pl_bytes stem = {0};
    bool ok = find_stem(input->paths[0], &stem, err) && start_structure(tu, stem.at, input->lasting, err) &&
              find_order(tu, err) && start_structure(tu, stem.at, input->lasting, err);
    for (size_t i = 0; ok && i < PL_COUNT(optional); i++)
        ok = pl_graph_file_open(optional[i].file, stem.at, optional[i].name, false, input->lasting, err);
    pl_release(&stem);
    return ok;
}

static bool load_nodes(tu_reader *tu, pl_error *err)
{
    pl_graph_files *files = &tu->files;
    files->graph_count = tu->next_graph > 0;
    while (tu->next_graph > 0 && (!tu->in_order || tu->next_graph == tu->graphs_before + 1)) {
        int64_t graph = tu->next_graph - tu->graphs_before;
        if (graph > INT32_MAX || files->node_graphs.count == INT32_MAX)
            return pl_fail_on(err, &tu->indicator, tu->indicator.number, "too many graphs or nodes");
        files->graph_count = PL_MAX(files->graph_count, (size_t)graph);
        pl_push(&files->node_graphs, (int32_t)(graph - 1));
        if (!pl_graph_read_attributes(files, &files->of_nodes, "nodes", err) || !read_node(tu, err))
            return false;
    }
    /* Only a file of labels bounds a gap. Without one, a wrong number would make endless bad examples to skip. */
    if (!files->of_graphs.label_file.name && files->graph_count > files->node_graphs.count)
        return pl_fail_on(err, &tu->indicator, tu->indicator.number, "the graphs' numbers have a gap");
    return true;
}

static bool load_edges(tu_reader *tu, pl_error *err)
{
    pl_graph_files *files = &tu->files;
    const pl_lines *file = &tu->adjacency;
    const int32_t *graphs = files->node_graphs.at;
    int64_t count = (int64_t)files->node_graphs.count;
    while (tu->next_edge[0] > 0 && (tu->next_graph < 0 || tu->next_edge[0] <= tu->nodes_before + count)) {
        int64_t from = tu->next_edge[0] - 1 - tu->nodes_before;
        int64_t to = tu->next_edge[1] - 1 - tu->nodes_before;
        if (from < 0 || from >= count || to < 0 || to >= count || graphs[from] != graphs[to])
            return pl_fail_on(err, file, file->number, "the nodes %lld and %lld are not of one graph",
                              (long long)tu->next_edge[0], (long long)tu->next_edge[1]);
        if (files->edges.count == INT32_MAX)
            return pl_fail_on(err, file, file->number, "too many edges");
        pl_push(&files->edges, (pl_loaded_edge){(uint32_t)from, (uint32_t)to, (uint32_t)files->edges.count});
        if (!pl_graph_read_attributes(files, &files->of_edges, "edges", err) || !read_edge(tu, err))
            return false;
    }
    return true;
}

/* Replaces what is loaded by the next graphs. At the end there are none. */
static bool load(tu_reader *tu, pl_error *err)
{
    pl_graph_files *files = &tu->files;
    tu->graphs_before += (int64_t)files->graph_count;
    tu->nodes_before += (int64_t)files->node_graphs.count;
    tu->given = 0;
    pl_graph_files_unload(files);
    if (!load_nodes(tu, err) || !load_edges(tu, err))
        return false;
    for (size_t i = 0; i < files->graph_count; i++)
        if (!pl_graph_read_attributes(files, &files->of_graphs, "graphs", err))
            return false;
    return tu->next_graph > 0 || pl_graph_attributes_have_ended(files, err);
}

static pl_read_status next_tu(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    tu_reader *tu = input->state;
    if (tu->given == tu->files.graph_count && !load(tu, err))
        return PL_READ_FAILED;
    if (!tu->files.graph_count)
        return PL_READ_END;
    int64_t first_node;
    example->value = pl_graph_files_record(&tu->files, tu->given++, arena, &first_node);
    example->file = tu->indicator.name;
    example->line = tu->nodes_before + PL_MAX(first_node, 0) + 1;
    if (first_node < 0)
        return pl_bad_on(err, &tu->indicator, example->line, "the graphs' numbers have a gap: graph %lld has no nodes",
                         (long long)(tu->graphs_before + (int64_t)tu->given));
    return PL_READ_EXAMPLE;
}

static void close_tu(void *state)
{
    tu_reader *tu = state;
    pl_graph_files_close(&tu->files);
    pl_lines_close(&tu->indicator);
    pl_lines_close(&tu->adjacency);
}

const pl_format pl_tu_format = {
    "tu", PL_READS_PATH, .state_size = sizeof(tu_reader), .open = open_tu, .next = next_tu, .close = close_tu};
