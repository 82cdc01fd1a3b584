/* Calls as a Graphviz graph, in which those of one step have one colour. */
#include "inspect/dot.h"
#include "inspect/calls.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_LINE = 60 };

/* Graphviz gives a meaning to quotes, backslashes and HTML's entities, and limits a string's length. */
void inspect_dot_label_line(pl_bytes *out, pl_bytes *line)
{
    size_t i = 0;
    for (; i < line->count && (i < LONGEST_LINE || pl_continues_character(line->at[i])); i++) {
        char c = line->at[i];
        if (c == '&')
            pl_printf(out, "&amp;");
        else
            pl_printf(out, c == '"' || c == '\\' ? "\\%c" : "%c", (unsigned char)c < ' ' ? ' ' : c);
    }
    pl_printf(out, i < line->count ? "...\\n" : "\\n");
    line->count = 0;
}

void inspect_dot_open_graph(pl_bytes *out)
{
    pl_printf(out, "digraph pleat {\n  rankdir=BT;\n  node [shape=box, style=\"rounded,filled\"];\n");
}

/* Steps of the golden ratio around the circle of hues keep neighbours far apart. */
void inspect_dot_open_node(pl_bytes *out, int32_t group)
{
    pl_printf(out, " [fillcolor=\"%.3f 0.35 1\", label=\"", fmod(fabs((double)group) * 0.6180339887, 1));
}

static void put_call(pl_bytes *out, const inspect_calls *calls, size_t number, pl_bytes *line)
{
    const pl_graph *graph = calls->graph;
    const pl_call *call = &graph->calls.at[number];
    const int32_t *operands = graph->operands.at + call->first_operand;
    pl_printf(out, "    c%zu", number);
    inspect_dot_open_node(out, calls->steps.at[number]);
    pl_printf(line, "%%%d %s", call->number, inspect_call_name(graph, call));
    inspect_dot_label_line(out, line);
    for (int32_t i = 0; i < call->operand_count && line->count <= LONGEST_LINE; i++) {
        if (graph->slots.at[operands[i]].source >= 0)
            continue;
        pl_printf(line, line->count ? ", " : "");
        inspect_put_slot(line, graph, operands[i]);
    }
    if (line->count)
        inspect_dot_label_line(out, line);
    pl_printf(out, "step %d\"];\n", calls->steps.at[number]);

    for (int32_t i = 0, previous = -1; i < call->operand_count; i++) {
        int32_t source = graph->slots.at[operands[i]].source;
        if (source >= 0 && source != previous)
            pl_printf(out, "    c%d -> c%zu;\n", source, number);
        previous = source;
    }
}

static void put_emit(pl_bytes *out, const pl_graph *graph, size_t number, pl_bytes *line)
{
    const pl_emit *emit = &graph->emits.at[number];
    int32_t source = emit->kind <= PL_EMIT_TENSOR ? graph->slots.at[emit->value].source : -1;
    pl_printf(out, "    e%zu [shape=plaintext, style=solid, label=\"", number);
    inspect_put_emit_name(line, graph, emit);
    inspect_dot_label_line(out, line);
    if (source < 0) {
        inspect_put_emit_value(line, graph, emit);
        inspect_dot_label_line(out, line);
    }
    pl_printf(out, "\"];\n");
    if (source >= 0)
        pl_printf(out, "    c%d -> e%zu [style=dashed];\n", source, number);
}

bool inspect_print_dot(inspection *in, const inspect_calls *calls, pl_error *err)
{
    const pl_graph *graph = calls->graph;
    pl_bytes *out = &in->text;
    pl_bytes line = {0};
    size_t call = 0;
    size_t emit = 0;
    bool ok = true;
    inspect_dot_open_graph(out);
    for (int32_t example = 0; ok && (size_t)example < graph->examples.count; example++) {
        pl_printf(out, "  subgraph cluster_%d {\n    label=\"example %" PRId64 "\";\n", example,
                  graph->examples.at[example].id);
        for (; ok && call < graph->calls.count && graph->calls.at[call].example == example; call++) {
            put_call(out, calls, call, &line);
            ok = inspect_spill(in, err);
        }
        for (; emit < graph->emits.count && graph->emits.at[emit].example == example; emit++)
            put_emit(out, graph, emit, &line);
        if (calls->infos.at[example].packed.length && !graph->examples.at[example].calls)
            pl_printf(out, "    p%d [style=dashed, label=\"unfolded as it runs\"];\n", example);
        pl_printf(out, "  }\n");
    }
    pl_printf(out, "}\n");
    pl_release(&line);
    return ok;
}
