#include "io/read/graph_files.h"

#include <math.h>
#include <strings.h>
#include <unistd.h>

bool pl_graph_file_open(pl_lines *file, const char *stem, const char *name, bool required, pl_arena *names,
                        pl_error *err)
{
    pl_bytes path = {0};
    pl_printf(&path, "%s%s.gz", stem, name);
    const char *zipped = pl_str_copy(names, (pl_str){path.at, path.count}).at;
    const char *plain = pl_str_copy(names, (pl_str){path.at, path.count - strlen(".gz")}).at;
    pl_release(&path);
    const char *chosen = access(plain, F_OK) && !access(zipped, F_OK) ? zipped : plain;
    return (!required && access(chosen, F_OK)) || pl_lines_open(file, chosen, (pl_idle_hook){0}, err);
}

static bool has_only_separators(pl_str line)
{
    for (size_t i = 0; i < line.length; i++)
        if (line.at[i] != ',' && line.at[i] != ';' && !pl_is_space(line.at[i]))
            return false;
    return true;
}

/* Moves to the next row, whose line is empty at the end. Any fault ends the reading, as the rows no longer match. */
static bool next_row(const pl_graph_files *files, pl_lines *file, pl_error *err)
{
    bool cells_may_be_empty =
        files->numeric_labels && (file == &files->of_graphs.label_file || file == &files->of_nodes.label_file);
    pl_read_status status;
    do
        status = pl_lines_next(file, err);
    while (status == PL_READ_EXAMPLE &&
           (cells_may_be_empty ? !pl_trim(file->line).length : has_only_separators(file->line)));
    return status == PL_READ_EXAMPLE || status == PL_READ_END;
}

/* A row has one kind of separator, so a decimal comma between semicolons or tabs stays in its cell. */
static void split_row(pl_graph_files *files, pl_str line)
{
    bool semicolons = memchr(line.at, ';', line.length), commas = memchr(line.at, ',', line.length);
    pl_split(&files->cells, line,
             (char)(semicolons                           ? ';'
                    : commas                             ? ','
                    : memchr(line.at, '\t', line.length) ? '\t'
                                                         : ' '));
    pl_each(cell, &files->cells) {
        *cell = pl_trim(*cell);
        if (cell->length > 1 && cell->at[0] == '"' && cell->at[cell->length - 1] == '"')
            *cell = (pl_str){cell->at + 1, cell->length - 2};
    }
}

static void split_numbers(pl_graph_files *files, pl_str line)
{
    split_row(files, line);
    if (files->cells.count > 1 && !pl_last(&files->cells).length)
        files->cells.count--;
}

/* NaN if the cell is not a number. */
static double parse_number(pl_graph_files *files, pl_str cell)
{
    int64_t whole = pl_parse_whole(cell);
    if (whole >= 0)
        return (double)whole;
    files->digits.count = 0;
    pl_put(&files->digits, cell);
    return pl_parse_number(files->digits.at);
}

/* Most rows are as plain as "12, 7", and edges are most of a data set. */
static bool parse_plain_wholes(pl_str line, int64_t *numbers, size_t count, int64_t least)
{
    const char *at = line.at, *end = line.at + line.length;
    for (size_t i = 0; i < count; i++) {
        while (i && at < end && (*at == ',' || *at == ' '))
            at++;
        const char *start = at;
        uint64_t number = 0;
        for (; at < end && (unsigned char)(*at - '0') <= 9; at++)
            number = number * 10 + (uint64_t)(*at - '0');
        numbers[i] = (int64_t)number;
        if (at == start || at - start > 15 || numbers[i] < least)
            return false;
    }
    return at == end;
}

bool pl_graph_read_wholes(pl_graph_files *files, pl_lines *file, int64_t *numbers, size_t count, int64_t least,
                          const char *what, pl_error *err)
{
    if (!next_row(files, file, err))
        return false;
    if (parse_plain_wholes(file->line, numbers, count, least))
        return true;
    memset(numbers, -1, count * sizeof *numbers);
    if (!file->line.length)
        return true;
    split_numbers(files, file->line);
    bool ok = files->cells.count == count;
    for (size_t i = 0; ok && i < count; i++) {
        double number = parse_number(files, files->cells.at[i]);
        ok = number >= (double)least && number < 0x1p53 && number == floor(number);
        numbers[i] = ok ? (int64_t)number : -1;
    }
    return ok || pl_fail_on(err, file, file->number, "expected %s, not '%.*s'", what, PL_EXCERPT(file->line));
}

static bool next_owned_row(const pl_graph_files *files, pl_lines *file, const char *owners, pl_error *err)
{
    return next_row(files, file, err) &&
           (file->line.length ||
            pl_fail_on(err, file, file->number, "the file ends here, but there are more %s", owners));
}

static bool read_features(pl_graph_files *files, pl_graph_attributes *attributes, pl_error *err)
{
    const pl_lines *file = &attributes->feature_file;
    split_numbers(files, file->line);
    pl_each(cell, &files->cells) {
        if (!cell->length)
            return pl_fail_on(err, file, file->number, "attribute %td is empty; fill in the missing values",
                              cell - files->cells.at + 1);
        pl_push(&attributes->features, parse_number(files, *cell));
        bool has_comma = !isfinite(pl_last(&attributes->features)) && memchr(cell->at, ',', cell->length);
        if (!isfinite(pl_last(&attributes->features)))
            return pl_fail_on(err, file, file->number, "'%.*s' is not a finite number%s", PL_EXCERPT(*cell),
                              has_comma ? "; the decimal mark must be a point" : "");
    }
    if (attributes->width && files->cells.count != attributes->width)
        return pl_fail_on(err, file, file->number, "this line has %zu attributes, but those before have %zu",
                          files->cells.count, attributes->width);
    attributes->width = files->cells.count;
    return true;
}

bool pl_graph_read_attributes(pl_graph_files *files, pl_graph_attributes *attributes, const char *owners, pl_error *err)
{
    if (attributes->label_file.name) {
        if (!next_owned_row(files, &attributes->label_file, owners, err))
            return false;
        pl_push(&attributes->labels, pl_names_add(&files->label_names, pl_trim(attributes->label_file.line)));
    }
    return !attributes->feature_file.name ||
           (next_owned_row(files, &attributes->feature_file, owners, err) && read_features(files, attributes, err));
}

bool pl_graph_file_has_ended(pl_graph_files *files, pl_lines *file, const char *owners, pl_error *err)
{
    return !file->name || (next_row(files, file, err) &&
                           (!file->line.length ||
                            pl_fail_on(err, file, file->number, "the file has more lines than there are %s", owners)));
}

bool pl_graph_attributes_have_ended(pl_graph_files *files, pl_error *err)
{
    pl_graph_attributes *all[] = {&files->of_graphs, &files->of_nodes, &files->of_edges};
    const char *const owners[] = {"graphs", "nodes", "edges"};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        if (!pl_graph_file_has_ended(files, &all[i]->label_file, owners[i], err) ||
            !pl_graph_file_has_ended(files, &all[i]->feature_file, owners[i], err))
            return false;
    return true;
}

void pl_graph_files_unload(pl_graph_files *files)
{
    files->graph_count = files->node_graphs.count = files->edges.count = 0;
    pl_graph_attributes *all[] = {&files->of_graphs, &files->of_nodes, &files->of_edges};
    for (size_t i = 0; i < PL_COUNT(all); i++)
        all[i]->labels.count = all[i]->features.count = 0;
    pl_names_clear(&files->label_names);
}

/* As NumPy, C, pandas, R and Python write it. Pandas writes "" where nothing would leave the line blank. */
static bool is_missing(pl_str cell)
{
    static const char *const spellings[] = {"", "\"\"", "-nan", "<NA>", "NA", "None"};
    for (size_t i = 0; i < PL_COUNT(spellings); i++)
        if (pl_str_is(cell, spellings[i]))
            return true;
    return cell.length == 3 && !strncasecmp(cell.at, "nan", 3);
}

static pl_value cell_label(pl_graph_files *files, pl_str cell, pl_arena *arena)
{
    if (is_missing(cell))
        return (pl_value){0};
    double number = files->numeric_labels && pl_parse_whole(cell) < 0 ? parse_number(files, cell) : NAN;
    return isnan(number) ? pl_string(pl_str_copy(arena, cell)) : pl_number_label(pl_number(number), arena);
}

static pl_value row_label(pl_graph_files *files, pl_str row, pl_arena *arena)
{
    if (!files->numeric_labels || !memchr(row.at, ',', row.length))
        return cell_label(files, row, arena);
    split_row(files, row);
    pl_value labels = pl_list(arena, files->cells.count);
    for (size_t i = 0; i < labels.length; i++)
        labels.items[i] = cell_label(files, files->cells.at[i], arena);
    return labels;
}

static pl_value described(pl_graph_files *files, const pl_graph_attributes *attributes, size_t owner,
                          const pl_str *keys, size_t key_count, pl_arena *arena)
{
    pl_value record = pl_record_of(arena, keys, key_count);
    pl_value *fields = record.record->fields;
    fields[PL_ITEM_LABEL] = (pl_value){0};
    if (attributes->labels.count)
        fields[PL_ITEM_LABEL] = row_label(files, files->label_names.names.at[attributes->labels.at[owner]], arena);
    fields[PL_ITEM_FEATURES] = pl_list(arena, attributes->width);
    for (size_t i = 0; i < attributes->width; i++)
        fields[PL_ITEM_FEATURES].items[i] = pl_number(attributes->features.at[owner * attributes->width + i]);
    return record;
}

/* Edges without features share one record for each label, which saves most of a large graph's memory. */
enum { SHARED_EDGES = 64 };

static pl_value edge_record(pl_graph_files *files, size_t row, pl_value *shared, pl_arena *arena)
{
    const pl_graph_attributes *attributes = &files->of_edges;
    size_t label = attributes->labels.count ? (size_t)attributes->labels.at[row] : 0;
    pl_value own = {0};
    pl_value *record = !attributes->width && label < SHARED_EDGES ? &shared[label] : &own;
    if (record->kind == PL_NULL)
        *record = described(files, attributes, row, pl_node_keys, PL_EDGE_FIELDS, arena);
    return *record;
}

static void group_by_graph(pl_graph_files *files)
{
    pl_ints *edge_graphs = &files->positions; /* which is not in use yet */
    edge_graphs->count = 0;
    pl_each(edge, &files->edges)
        pl_push(edge_graphs, files->node_graphs.at[edge->source]);
    pl_group(&files->edges_by_graph, edge_graphs->at, edge_graphs->count, files->graph_count);
    pl_group(&files->nodes_by_graph, files->node_graphs.at, files->node_graphs.count, files->graph_count);
}

/* The members of a group, which are all `total` if only one graph is loaded. */
typedef struct {
    const int32_t *numbers;
    size_t count;
} members;

static members members_of(const pl_graph_files *files, const pl_groups *groups, size_t graph, size_t total)
{
    if (files->graph_count == 1)
        return (members){NULL, total};
    return (members){groups->order.at + groups->starts.at[graph], pl_group_size(groups, graph)};
}

static size_t member(members group, size_t i)
{
    return group.numbers ? (size_t)group.numbers[i] : i;
}

pl_value pl_graph_files_record(pl_graph_files *files, size_t graph, pl_arena *arena, int64_t *first_node)
{
    if (!graph && files->graph_count > 1)
        group_by_graph(files);
    pl_reserve(&files->positions, files->node_graphs.count);
    int32_t *positions = files->positions.at;
    members own = members_of(files, &files->nodes_by_graph, graph, files->node_graphs.count);
    *first_node = own.count ? (int64_t)member(own, 0) : -1;
    pl_value nodes = pl_list(arena, own.count);
    for (size_t i = 0; i < own.count; i++) {
        positions[member(own, i)] = (int32_t)i;
        nodes.items[i] = described(files, &files->of_nodes, member(own, i), pl_node_keys, PL_NODE_FIELDS, arena);
    }
    pl_value shared[SHARED_EDGES] = {0};
    own = members_of(files, &files->edges_by_graph, graph, files->edges.count);
    pl_reserve(&files->linked, own.count);
    for (size_t i = 0; i < own.count; i++) {
        const pl_loaded_edge *edge = &files->edges.at[member(own, i)];
        files->linked.at[i] = (pl_edge){(uint32_t)positions[edge->source], (uint32_t)positions[edge->target],
                                        edge_record(files, edge->row, shared, arena)};
    }
    pl_value record = described(files, &files->of_graphs, graph, pl_graph_keys, PL_GRAPH_FIELDS, arena);
    pl_link_graph(record, nodes, files->linked.at, own.count, arena);
    return record;
}

void pl_graph_files_close(pl_graph_files *files)
{
    pl_graph_attributes *all[] = {&files->of_graphs, &files->of_nodes, &files->of_edges};
    for (size_t i = 0; i < PL_COUNT(all); i++) {
        pl_lines_close(&all[i]->label_file);
        pl_lines_close(&all[i]->feature_file);
        pl_release(&all[i]->labels);
        pl_release(&all[i]->features);
    }
    pl_release(&files->cells);
    pl_release(&files->digits);
    pl_release(&files->node_graphs);
    pl_release(&files->edges);
    pl_names_free(&files->label_names);
    pl_groups_free(&files->nodes_by_graph);
    pl_groups_free(&files->edges_by_graph);
    pl_release(&files->positions);
    pl_release(&files->linked);
}
