/* The format `tu`: makes values of the graphs that tu_files.c loads. */
#include "io/read/tu_files.h"

enum { LABEL, FEATURES, EDGE_FIELDS, NEIGHBORS = EDGE_FIELDS, EDGES, NODE_FIELDS };
enum { NODES = EDGE_FIELDS, GRAPH_FIELDS };
/* An edge has the first two. */
static const pl_str node_keys[] = {PL_LITERAL("label"), PL_LITERAL("features"), PL_LITERAL("neighbors"),
                                   PL_LITERAL("edges")};
static const pl_str graph_keys[] = {PL_LITERAL("label"), PL_LITERAL("features"), PL_LITERAL("nodes")};

/* The members of group g are members[starts[g]] to members[starts[g + 1] - 1], in the order of the files. */
typedef struct {
    pl_ints starts, members;
} grouping;

typedef struct {
    pl_tu_files files;
    size_t next; /* among the loaded graphs */
    grouping nodes_by_graph, edges_by_node;
    pl_ints positions; /* of each node in its graph */
} tu_reader;

static int32_t graph_of_node(const pl_tu_files *files, size_t node)
{
    return files->node_graphs.at[node];
}

static int32_t node_of_edge(const pl_tu_files *files, size_t edge)
{
    return (int32_t)files->edges.at[edge].from;
}

static void group(grouping *into, size_t groups, size_t count, const pl_tu_files *files,
                  int32_t (*group_of)(const pl_tu_files *, size_t))
{
    pl_fill(&into->starts, groups + 1, 0);
    pl_fill(&into->members, count, 0);
    for (size_t i = 0; i < count; i++)
        into->starts.at[group_of(files, i)]++;
    for (size_t i = 0; i < groups; i++)
        into->starts.at[i + 1] += into->starts.at[i];
    for (size_t i = count; i--;)
        into->members.at[--into->starts.at[group_of(files, i)]] = (int32_t)i;
}

static const int32_t *members_of(const grouping *groups, size_t which, size_t *count)
{
    *count = (size_t)(groups->starts.at[which + 1] - groups->starts.at[which]);
    return groups->members.at + groups->starts.at[which];
}

static pl_value described(const pl_tu_files *files, const pl_tu_details *details, size_t owner, const pl_str *keys,
                          size_t key_count, pl_arena *arena)
{
    pl_value record = pl_record_of(arena, keys, key_count);
    pl_value *fields = record.record->fields;
    fields[LABEL] = (pl_value){0};
    if (details->labels.count)
        fields[LABEL] = pl_string(pl_str_copy(arena, files->label_names.names.at[details->labels.at[owner]]));
    fields[FEATURES] = pl_list(arena, details->width);
    for (size_t i = 0; i < details->width; i++)
        fields[FEATURES].items[i] = pl_number(details->features.at[owner * details->width + i]);
    return record;
}

/* Edges without features share one record for each label, which saves most of a large graph's memory. */
typedef struct {
    pl_value records[64]; /* by the label's number; null until made */
} shared_edges;

static pl_value make_edge(const pl_tu_files *files, size_t edge, shared_edges *shared, pl_arena *arena)
{
    const pl_tu_details *details = &files->of_edges;
    size_t label = details->labels.count ? (size_t)details->labels.at[edge] : 0;
    pl_value own = {0};
    pl_value *record = !details->width && label < PL_COUNT(shared->records) ? &shared->records[label] : &own;
    if (record->kind == PL_NULL)
        *record = described(files, details, edge, node_keys, EDGE_FIELDS, arena);
    return *record;
}

static pl_value make_node(const tu_reader *reader, size_t node, shared_edges *shared, pl_arena *arena)
{
    const pl_tu_files *files = &reader->files;
    size_t count;
    const int32_t *edges = members_of(&reader->edges_by_node, node, &count);
    pl_value record = described(files, &files->of_nodes, node, node_keys, NODE_FIELDS, arena);
    pl_value *fields = record.record->fields;
    fields[NEIGHBORS] = pl_list(arena, count);
    fields[EDGES] = pl_list(arena, count);
    for (size_t i = 0; i < count; i++) {
        fields[NEIGHBORS].items[i] = pl_number(reader->positions.at[files->edges.at[edges[i]].to]);
        fields[EDGES].items[i] = make_edge(files, (size_t)edges[i], shared, arena);
    }
    return record;
}

static pl_read_status next_graph(pl_input *input, pl_arena *arena, pl_example *example, pl_error *err)
{
    tu_reader *reader = input->state;
    pl_tu_files *files = &reader->files;
    if (reader->next == files->graph_count) {
        if (!pl_tu_load(files, err))
            return PL_READ_FAILED;
        if (!files->graph_count)
            return PL_READ_END;
        reader->next = 0;
        group(&reader->nodes_by_graph, files->graph_count, files->node_graphs.count, files, graph_of_node);
        group(&reader->edges_by_node, files->node_graphs.count, files->edges.count, files, node_of_edge);
        pl_fill(&reader->positions, files->node_graphs.count, 0);
    }
    size_t graph = reader->next++;
    size_t count;
    const int32_t *nodes = members_of(&reader->nodes_by_graph, graph, &count);
    for (size_t i = 0; i < count; i++)
        reader->positions.at[nodes[i]] = (int32_t)i;

    shared_edges shared = {0};
    pl_value list = pl_list(arena, count);
    for (size_t i = 0; i < count; i++)
        list.items[i] = make_node(reader, (size_t)nodes[i], &shared, arena);
    example->value = described(files, &files->of_graphs, graph, graph_keys, GRAPH_FIELDS, arena);
    example->value.record->fields[NODES] = list;
    example->file = files->indicator.name;
    example->line = files->nodes_before + (count ? nodes[0] : 0) + 1;
    return PL_READ_EXAMPLE;
}

static bool open_tu(pl_input *input, pl_error *err)
{
    return pl_tu_open(&((tu_reader *)input->state)->files, input->paths[0], input->lasting, err);
}

static void close_tu(void *state)
{
    tu_reader *reader = state;
    pl_tu_close(&reader->files);
    pl_release(&reader->nodes_by_graph.starts);
    pl_release(&reader->nodes_by_graph.members);
    pl_release(&reader->edges_by_node.starts);
    pl_release(&reader->edges_by_node.members);
    pl_release(&reader->positions);
}

const pl_format pl_tu_format = {
    "tu", PL_READS_PATH, .state_size = sizeof(tu_reader), .open = open_tu, .next = next_graph, .close = close_tu};
