#include "io/read/tu_files.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <unistd.h>

/* The folder's path and the NAME that its files share. */
static bool find_stem(const char *folder, pl_bytes *stem, pl_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return pl_fail(err, "%s: %s; the format tu reads a folder", folder, strerror(errno));
    pl_names names = {0};
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *end = strstr(entry->d_name, "_A.txt");
        if (end && entry->d_name[0] != '.' && (!strcmp(end, "_A.txt") || !strcmp(end, "_A.txt.gz")))
            pl_names_add(&names, (pl_str){entry->d_name, (size_t)(end - entry->d_name)});
    }
    closedir(listing);
    size_t count = names.names.count;
    if (count == 1)
        pl_printf(stem, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", names.names.at[0].at);
    pl_names_free(&names);
    return count == 1 || pl_fail(err, "%s: a TU folder has one file NAME_A.txt, but this has %zu", folder, count);
}

/* A file that is absent and not required keeps a null name. */
static bool open_file(pl_lines *file, const char *stem, const char *part, bool required, pl_arena *names, pl_error *err)
{
    pl_bytes path = {0};
    pl_printf(&path, "%s_%s.txt.gz", stem, part);
    const char *zipped = pl_str_copy(names, (pl_str){path.at, path.count}).at;
    const char *plain = pl_str_copy(names, (pl_str){path.at, path.count - strlen(".gz")}).at;
    pl_release(&path);
    const char *chosen = access(plain, F_OK) && !access(zipped, F_OK) ? zipped : plain;
    return (!required && access(chosen, F_OK)) || pl_lines_open(file, chosen, (pl_idle_hook){0}, err);
}

static bool is_separator(char c)
{
    return c == ',' || c == ';' || pl_is_space(c);
}

/* Fills the cells, which are none at the end. Any fault ends the reading, as the files' lines no longer match. */
static bool next_row(pl_tu_files *files, pl_lines *file, pl_error *err)
{
    pl_read_status status = PL_READ_EXAMPLE;
    for (files->cells.count = 0; status == PL_READ_EXAMPLE && !files->cells.count;) {
        status = pl_lines_next(file, err);
        pl_str line = status == PL_READ_EXAMPLE ? file->line : (pl_str){0};
        for (size_t start = 0, end = 0; start < line.length; start = ++end) {
            while (end < line.length && !is_separator(line.at[end]))
                end++;
            if (end > start)
                pl_push(&files->cells, (pl_str){line.at + start, end - start});
        }
    }
    return status == PL_READ_EXAMPLE || status == PL_READ_END;
}

/* NaN if the cell is not a number. */
static inline double parse_number(pl_tu_files *files, pl_str cell)
{
    int64_t whole = pl_parse_whole(cell);
    if (whole >= 0)
        return (double)whole;
    files->digits.count = 0;
    pl_put(&files->digits, cell);
    return pl_parse_number(files->digits.at);
}

static bool read_ids(pl_tu_files *files, pl_lines *file, int64_t *ids, size_t count, pl_error *err)
{
    memset(ids, 0, count * sizeof *ids);
    if (!next_row(files, file, err))
        return false;
    bool ok = files->cells.count == count;
    for (size_t i = 0; ok && i < count; i++) {
        double number = parse_number(files, files->cells.at[i]);
        ids[i] = number >= 1 && number < 0x1p53 ? (int64_t)number : -1;
        ok = ids[i] > 0 && (double)ids[i] == number;
    }
    return ok || !files->cells.count ||
           pl_fail_on(err, file, file->number, "expected %s, counted from 1, not '%.*s'",
                      count == 1 ? "a graph's number" : "two nodes' numbers", PL_EXCERPT(file->line));
}

static bool read_node(pl_tu_files *files, pl_error *err)
{
    return read_ids(files, &files->indicator, &files->next_graph, 1, err);
}

static bool read_edge(pl_tu_files *files, pl_error *err)
{
    return read_ids(files, &files->adjacency, files->next_edge, 2, err);
}

static bool start_structure(pl_tu_files *files, const char *stem, pl_arena *names, pl_error *err)
{
    pl_lines_close(&files->indicator);
    pl_lines_close(&files->adjacency);
    return open_file(&files->indicator, stem, "graph_indicator", true, names, err) &&
           open_file(&files->adjacency, stem, "A", true, names, err) && read_node(files, err) && read_edge(files, err);
}

/* A first pass over the structure, which keeps nothing. */
static bool find_order(pl_tu_files *files, pl_error *err)
{
    files->in_order = true;
    for (int64_t nodes = 0; files->in_order && files->next_graph;) {
        int64_t graph = files->next_graph;
        int64_t nodes_before = nodes;
        for (; files->next_graph == graph; nodes++)
            if (!read_node(files, err))
                return false;
        files->in_order = !files->next_graph || files->next_graph > graph;
        /* The edges of the last graph are checked as they are loaded, if it is also the first. */
        bool only_graph = !nodes_before && !files->next_graph;
        while (!only_graph && files->in_order && files->next_edge[0] && files->next_edge[0] <= nodes) {
            files->in_order = files->next_edge[0] > nodes_before;
            if (!read_edge(files, err))
                return false;
        }
    }
    return true;
}

bool pl_tu_open(pl_tu_files *files, const char *folder, pl_arena *names, pl_error *err)
{
    pl_bytes stem = {0};
    bool ok = find_stem(folder, &stem, err) && start_structure(files, stem.at, names, err) && find_order(files, err) &&
              start_structure(files, stem.at, names, err) &&
              open_file(&files->of_graphs.label_file, stem.at, "graph_labels", false, names, err) &&
              open_file(&files->of_graphs.attribute_file, stem.at, "graph_attributes", false, names, err) &&
              open_file(&files->of_nodes.label_file, stem.at, "node_labels", false, names, err) &&
              open_file(&files->of_nodes.attribute_file, stem.at, "node_attributes", false, names, err) &&
              open_file(&files->of_edges.label_file, stem.at, "edge_labels", false, names, err) &&
              open_file(&files->of_edges.attribute_file, stem.at, "edge_attributes", false, names, err);
    pl_release(&stem);
    return ok;
}

static bool next_detail(pl_tu_files *files, pl_lines *file, const char *owners, pl_error *err)
{
    return next_row(files, file, err) &&
           (files->cells.count ||
            pl_fail_on(err, file, file->number, "the file ends here, but there are more %s", owners));
}

static bool read_features(pl_tu_files *files, pl_tu_details *details, pl_error *err)
{
    const pl_lines *file = &details->attribute_file;
    if (details->width && files->cells.count != details->width)
        return pl_fail_on(err, file, file->number, "this line has %zu attributes, but those before have %zu",
                          files->cells.count, details->width);
    details->width = files->cells.count;
    pl_each(cell, &files->cells) {
        pl_push(&details->features, parse_number(files, *cell));
        if (!isfinite(pl_last(&details->features)))
            return pl_fail_on(err, file, file->number, "'%.*s' is not a finite number", PL_EXCERPT(*cell));
    }
    return true;
}

static bool read_details(pl_tu_files *files, pl_tu_details *details, const char *owners, pl_error *err)
{
    if (details->label_file.name) {
        if (!next_detail(files, &details->label_file, owners, err))
            return false;
        pl_push(&details->labels, pl_names_add(&files->label_names, pl_trim(details->label_file.line)));
    }
    return !details->attribute_file.name ||
           (next_detail(files, &details->attribute_file, owners, err) && read_features(files, details, err));
}

static bool details_have_ended(pl_tu_files *files, pl_tu_details *details, const char *owners, pl_error *err)
{
    pl_lines *both[] = {&details->label_file, &details->attribute_file};
    for (size_t i = 0; i < PL_COUNT(both); i++) {
        if (both[i]->name && !next_row(files, both[i], err))
            return false;
        if (both[i]->name && files->cells.count)
            return pl_fail_on(err, both[i], both[i]->number, "the file has more lines than there are %s", owners);
    }
    return true;
}

static bool load_nodes(pl_tu_files *files, pl_error *err)
{
    files->graph_count = files->next_graph != 0;
    while (files->next_graph && (!files->in_order || files->next_graph == files->graphs_before + 1)) {
        int64_t graph = files->next_graph - files->graphs_before;
        if (graph > INT32_MAX || files->node_graphs.count == INT32_MAX)
            return pl_fail_on(err, &files->indicator, files->indicator.number, "too many graphs or nodes");
        files->graph_count = PL_MAX(files->graph_count, (size_t)graph);
        pl_push(&files->node_graphs, (int32_t)(graph - 1));
        if (!read_details(files, &files->of_nodes, "nodes", err) || !read_node(files, err))
            return false;
    }
    /* A graph without nodes is vouched for by its label. Else one wrong number would make endless empty graphs. */
    if (!files->of_graphs.label_file.name && files->graph_count > files->node_graphs.count)
        return pl_fail_on(err, &files->indicator, files->indicator.number, "the graphs' numbers have a gap");
    return true;
}

static bool load_edges(pl_tu_files *files, pl_error *err)
{
    const pl_lines *file = &files->adjacency;
    int64_t count = (int64_t)files->node_graphs.count;
    while (files->next_edge[0] && (!files->next_graph || files->next_edge[0] <= files->nodes_before + count)) {
        int64_t from = files->next_edge[0] - 1 - files->nodes_before;
        int64_t to = files->next_edge[1] - 1 - files->nodes_before;
        if (PL_MIN(from, to) < 0 || PL_MAX(from, to) >= count ||
            files->node_graphs.at[from] != files->node_graphs.at[to])
            return pl_fail_on(err, file, file->number, "the nodes %lld and %lld are not of one graph in %s",
                              (long long)files->next_edge[0], (long long)files->next_edge[1], files->indicator.name);
        if (files->edges.count == INT32_MAX)
            return pl_fail_on(err, file, file->number, "too many edges");
        pl_push(&files->edges, (pl_tu_edge){(uint32_t)from, (uint32_t)to});
        if (!read_details(files, &files->of_edges, "edges", err) || !read_edge(files, err))
            return false;
    }
    return true;
}

bool pl_tu_load(pl_tu_files *files, pl_error *err)
{
    files->graphs_before += (int64_t)files->graph_count;
    files->nodes_before += (int64_t)files->node_graphs.count;
    files->node_graphs.count = files->edges.count = 0;
    pl_tu_details *all[] = {&files->of_graphs, &files->of_nodes, &files->of_edges};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        all[i]->labels.count = all[i]->features.count = 0;
    pl_names_clear(&files->label_names);

    if (!load_nodes(files, err) || !load_edges(files, err))
        return false;
    for (size_t i = 0; i < files->graph_count; i++)
        if (!read_details(files, &files->of_graphs, "graphs", err))
            return false;
    return files->next_graph || (details_have_ended(files, &files->of_graphs, "graphs", err) &&
                                 details_have_ended(files, &files->of_nodes, "nodes", err) &&
                                 details_have_ended(files, &files->of_edges, "edges", err));
}

void pl_tu_close(pl_tu_files *files)
{
    pl_tu_details *all[] = {&files->of_graphs, &files->of_nodes, &files->of_edges};
    for (size_t i = 0; i < PL_COUNT(all); i++) {
        pl_lines_close(&all[i]->label_file);
        pl_lines_close(&all[i]->attribute_file);
        pl_release(&all[i]->labels);
        pl_release(&all[i]->features);
    }
    pl_lines_close(&files->indicator);
    pl_lines_close(&files->adjacency);
    pl_release(&files->cells);
    pl_release(&files->digits);
    pl_release(&files->node_graphs);
    pl_release(&files->edges);
    pl_names_free(&files->label_names);
}
