/* A cell's stages as JSON Lines and as a Graphviz graph. */
#include "inspect/stages.h"

#include "inspect/dot.h"
#include "model/ir/print.h"

static void put_refs(pl_bytes *out, const char *name, const pl_ref *refs, size_t count)
{
    pl_put_json_key(out, name);
    pl_printf(out, "[");
    for (size_t i = 0; i < count; i++)
        pl_printf(out, refs[i] == PL_NO_REF ? "%snull" : "%s%d", i ? "," : "", refs[i]);
    pl_printf(out, "]");
}

static void put_json_op(pl_bytes *out, const pl_stage *stage, pl_ref ref, const char *const *params)
{
    const pl_op *op = &stage->program.ops.at[ref];
    pl_bytes text = {0};
    pl_op_print(&text, &stage->program, ref, params);
    pl_printf(out, "%s{", pl_last(out) == '[' ? "" : ",");
    pl_put_json_number(out, "value", ref);
    inspect_put_member(out, "op", pl_op_name(op));
    pl_put_json_number(out, "size", (double)op->size);
    put_refs(out, "inputs", stage->program.inputs.at + op->first_input, (size_t)pl_op_shown_inputs(op));
    pl_printf(out, ",\"kept\":%s", stage->places.at[ref].area == PL_AREA_KEPT ? "true" : "false");
    inspect_put_member(out, "text", text.at);
    pl_printf(out, "}");
    pl_release(&text);
}

static void put_json_pass(pl_bytes *out, const pl_stage *stage, bool backward, const char *const *params)
{
    pl_ints live = pl_stage_live_ops(stage);
    pl_put_json_key(out, backward ? "backward" : "forward");
    pl_printf(out, "[");
    pl_each(ref, &live)
        if ((*ref >= stage->first_backward) == backward)
            put_json_op(out, stage, *ref, params);
    pl_printf(out, "]");
    pl_release(&live);
}

void inspect_put_stages_json(pl_bytes *out, const pl_kernel *kernel, const char *const *params)
{
    pl_each(stage, kernel) {
        pl_printf(out, "{\"stage\":%td,\"hoisted\":%s,\"arguments\":[", stage - kernel->at,
                  stage == &pl_last(kernel) ? "false" : "true");
        pl_each(feed, &stage->feeds)
            pl_printf(out, feed->stage < 0 ? "%s{\"operand\":%d}" : "%s{\"result\":%d,\"stage\":%d}",
                      feed == stage->feeds.at ? "" : ",", feed->index, feed->stage);
        pl_printf(out, "]");
        put_json_pass(out, stage, false, params);
        put_refs(out, "results", stage->program.results.at, stage->program.results.count);
        put_json_pass(out, stage, true, params);
        put_refs(out, "gradients", stage->feed_gradients.at, stage->feed_gradients.count);
        pl_printf(out, "}\n");
    }
}

static void draw_stage(pl_bytes *out, const pl_stage *stage, int number, const char *const *params)
{
    pl_ints live = pl_stage_live_ops(stage);
    pl_bytes line = {0};
    pl_each(ref, &live) {
        const pl_op *op = &stage->program.ops.at[*ref];
        pl_printf(out, "    s%d_%d", number, *ref);
        inspect_dot_open_node(out, *ref >= stage->first_backward);
        pl_op_print(&line, &stage->program, *ref, params);
        inspect_dot_label_line(out, &line);
        pl_printf(out, "\"];\n");
        for (int i = 0; i < pl_op_shown_inputs(op); i++)
            pl_printf(out, "    s%d_%d -> s%d_%d;\n", number, pl_input(&stage->program, op, i), number, *ref);
    }
    pl_release(&line);
    pl_release(&live);
}

void inspect_put_stages_dot(pl_bytes *out, const pl_kernel *kernel, const char *const *params)
{
    inspect_dot_open_graph(out);
    for (int number = 0; (size_t)number < kernel->count; number++) {
        const pl_stage *stage = &kernel->at[number];
        pl_printf(out, "  subgraph cluster_%d {\n    label=\"stage %d\";\n", number, number);
        draw_stage(out, stage, number, params);
        pl_printf(out, "  }\n");
        pl_each(feed, &stage->feeds)
            if (feed->stage >= 0)
                pl_printf(out, "  s%d_%d -> s%d_%d [style=dashed];\n", feed->stage,
                          kernel->at[feed->stage].program.results.at[feed->index], number,
                          stage->program.arguments.at[feed - stage->feeds.at]);
    }
    pl_printf(out, "}\n");
}
