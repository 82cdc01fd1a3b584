#include "model/ir/print.h"

#include "model/ir/passes.h"

#include <inttypes.h>

const char *pl_op_name(const pl_op *op)
{
    static const char *const names[] = {[PL_OP_ARGUMENT] = "argument",
                                        [PL_OP_CONSTANT] = "constant",
                                        [PL_OP_EPOCH] = "epoch",
                                        [PL_OP_PARAM] = "param",
                                        [PL_OP_RANDOM] = "random",
                                        [PL_OP_STOP] = "stop",
                                        [PL_OP_SLICE] = "slice",
                                        [PL_OP_CONCAT] = "concat",
                                        [PL_OP_REMAP] = "remap",
                                        [PL_OP_UNMAP] = "unmap",
                                        [PL_OP_SUM] = "sum",
                                        [PL_OP_MAX] = "max",
                                        [PL_OP_ARGMAX] = "argmax",
                                        [PL_OP_PICK] = "pick",
                                        [PL_OP_PUT] = "put",
                                        [PL_OP_MATMUL] = "matmul",
                                        [PL_OP_PRODUCT] = "product",
                                        [PL_OP_MERGE] = "merge",
                                        [PL_OP_REQUIRE] = "require",
                                        [PL_OP_RESHAPE] = "reshape",
                                        [PL_OP_SIZE] = "size",
                                        [PL_OP_ARANGE] = "arange",
                                        [PL_OP_STACK] = "stack",
                                        [PL_OP_SPREAD] = "spread",
                                        [PL_OP_REDUCE] = "reduce",
                                        [PL_OP_SWAP] = "swap",
                                        [PL_OP_CUT] = "cut",
                                        [PL_OP_PASTE] = "paste",
                                        [PL_OP_GATHER] = "gather",
                                        [PL_OP_SCATTER] = "scatter",
                                        [PL_OP_SCAN] = "scan",
                                        [PL_OP_TOP] = "top",
                                        [PL_OP_CONTRACT] = "contract",
                                        [PL_OP_SOFTMAX] = "softmax",
                                        [PL_OP_SEED] = "seed",
                                        [PL_OP_RULE] = "rule",
                                        [PL_OP_RULED] = "ruled",
                                        [PL_OP_PLUGIN] = "plugin",
                                        [PL_OP_UNPLUG] = "plugin_backward",
                                        [PL_OP_SINK] = "sink",
                                        [PL_OP_SINK_OUTER] = "sink_outer"};
    return op->code == PL_OP_MAP || op->code == PL_OP_MAP_RUNS ? pl_fns[op->index].name : names[op->code];
}

int pl_op_shown_inputs(const pl_op *op)
{
    return op->code == PL_OP_RULED ? 1 : op->input_count;
}

static void print_axes(pl_bytes *out, const pl_program *program, const pl_op *op)
{
    static const char *const reductions[] = {"sum", "max", "argmax"};
    if (op->code == PL_OP_REDUCE || op->code == PL_OP_SCATTER)
        pl_printf(out, " %s", reductions[op->index]);
    const pl_count lengths[] = {op->axes.a, op->axes.b, op->axes.c, op->axes.d};
    for (size_t i = 0; i < PL_COUNT(lengths); i++) {
        pl_printf(out, i ? ", " : " (");
        pl_count_print(out, &program->counts.at[lengths[i]]);
    }
    pl_printf(out, ")");
}

static void print_detail(pl_bytes *out, const pl_program *program, const pl_op *op, const char *const *params)
{
    const pl_weight *w = &op->weight;
    if (op->code == PL_OP_ARGUMENT)
        pl_printf(out, " %d", op->index);
    else if (op->code == PL_OP_CONSTANT)
        pl_printf(out, " %g", op->number);
    else if (op->code == PL_OP_PARAM || op->code == PL_OP_SINK)
        pl_printf(out, " %s+%" PRId64, params[op->index], op->offset);
    else if (op->code == PL_OP_SLICE)
        pl_printf(out, " +%" PRId64, op->offset);
    else if (op->code == PL_OP_PRODUCT || op->code == PL_OP_SINK_OUTER)
        pl_printf(out, " %s+%" PRId64 " (%" PRId64 " to %" PRId64 ")", params[w->param], w->offset, w->inputs,
                  w->outputs);
    else if (op->code == PL_OP_PLUGIN || op->code == PL_OP_UNPLUG)
        pl_printf(out, " %s", program->plugins.at[op->index].operation->name);
    else if (pl_is_axis_op(op))
        print_axes(out, program, op);
}

void pl_op_print(pl_bytes *out, const pl_program *program, pl_ref ref, const char *const *params)
{
    const pl_op *op = &program->ops.at[ref];
    if (!pl_is_sink(op)) {
        pl_printf(out, "%%%d[", ref);
        if (op->rows)
            pl_count_print(out, &program->counts.at[op->rows]);
        pl_printf(out, "%s%" PRId64 "] = ", op->rows ? ", " : "", op->size);
    }
    pl_printf(out, "%s", pl_op_name(op));
    for (int i = 0; i < pl_op_shown_inputs(op); i++)
        pl_printf(out, " %%%d", pl_input(program, op, i));
    print_detail(out, program, op, params);
    for (int32_t block = op->block; block; block = program->blocks.at[block].parent)
        pl_printf(out, " %s %%%d", program->blocks.at[block].when ? "if" : "unless",
                  program->blocks.at[block].condition);
}

pl_ints pl_stage_live_ops(const pl_stage *stage)
{
    pl_ints live = pl_stage_roots(stage);
    int32_t *uses = pl_count_uses(&stage->program, live.at, live.count, NULL, false);
    live.count = 0;
    for (size_t ref = 0; ref < stage->program.ops.count; ref++)
        if (uses[ref])
            pl_push(&live, (pl_ref)ref);
    free(uses);
    return live;
}

static void print_refs(pl_bytes *out, const char *title, const pl_ints *refs)
{
    pl_printf(out, "    %s", title);
    pl_each(ref, refs)
        pl_printf(out, *ref == PL_NO_REF ? " none" : " %%%d", *ref);
    pl_printf(out, "\n");
}

static void print_stage(pl_bytes *out, const pl_stage *stage, const char *const *params)
{
    pl_ints live = pl_stage_live_ops(stage);
    bool backward = false;
    pl_printf(out, "  forward\n");
    pl_each(ref, &live) {
        if (*ref >= stage->first_backward && !backward) {
            print_refs(out, "return", &stage->program.results);
            pl_printf(out, "  backward\n");
            backward = true;
        }
        pl_printf(out, "    ");
        pl_op_print(out, &stage->program, *ref, params);
        pl_printf(out, stage->places.at[*ref].area == PL_AREA_KEPT ? "  # kept\n" : "\n");
    }
    print_refs(out, "return", backward ? &stage->feed_gradients : &stage->program.results);
    pl_release(&live);
}

void pl_kernel_print(pl_bytes *out, const pl_kernel *kernel, const char *const *params)
{
    pl_each(stage, kernel) {
        pl_printf(out, "stage %td (", stage - kernel->at);
        pl_each(feed, &stage->feeds) {
            const char *comma = feed == stage->feeds.at ? "" : ", ";
            if (feed->stage < 0)
                pl_printf(out, "%soperand %d", comma, feed->index);
            else
                pl_printf(out, "%sresult %d of stage %d", comma, feed->index, feed->stage);
        }
        pl_printf(out, ")%s\n", stage == &pl_last(kernel) ? "" : ", hoisted");
        print_stage(out, stage, params);
    }
}
