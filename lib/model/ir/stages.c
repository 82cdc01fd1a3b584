/* Moves the work that needs only some of a call's operands into stages of its own. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

enum { MOST_STAGES = 32, SIZE_WORTH_SHARING = 1024 };

typedef struct {
    const pl_program *program;
    pl_kernel *kernel;
    uint64_t *dependence;
    bool *hoisted;
    bool *cut;      /* arguments, and the results of the stages made so far */
    pl_feed *feeds; /* where each cut value comes from */
} splitter;

/* Work on the weights alone, such as a masked matrix, is done once for the batch. */
static void hoist_uniform_values(const splitter *s, const int32_t *uses)
{
    const pl_program *program = s->program;
    for (size_t ref = 0; ref < program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        for (int i = 0; uses[ref] && s->dependence[ref] && i < op->input_count; i++) {
            pl_ref input = pl_input(program, op, i);
            const pl_op *made = &program->ops.at[pl_behind_views(program, input)];
            s->hoisted[input] |= uses[input] && !s->dependence[input] && !program->ops.at[input].block &&
                                 made->input_count && made->size >= SIZE_WORTH_SHARING;
        }
    }
}

static void choose_hoisted(const splitter *s)
{
    const pl_program *program = s->program;
    int32_t *uses = pl_count_uses(program, program->results.at, program->results.count, NULL, false);
    uint64_t vectors = 0; /* a scalar such as a label is seldom what a call waits for */
    pl_each(argument, &program->arguments)
        if (uses[*argument] && program->ops.at[*argument].size > 1)
            vectors |= s->dependence[*argument];
    for (size_t ref = 0; ref < program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        s->hoisted[ref] = uses[ref] && op->code == PL_OP_PRODUCT && !op->block && !op->rows &&
                          (vectors & ~s->dependence[ref]) && op->size * op->weight.inputs >= PL_WEIGHTS_WORTH_HOISTING;
    }
    hoist_uniform_values(s, uses);
    free(uses);
}

static void add_stage(const splitter *s, const pl_ref *results, size_t count)
{
    const pl_program *from = s->program;
    pl_stage *stage = memset(pl_extend(s->kernel, 1), 0, sizeof *stage);
    int32_t *uses = pl_count_uses(from, results, count, s->cut, true);
    pl_ref *map = pl_copy_start(&stage->program, from);
    stage->mergeable = true;
    stage->program.lists_result &= results == from->results.at;
    for (pl_ref ref = 0; ref < (pl_ref)from->ops.count; ref++) {
        const pl_op *op = &from->ops.at[ref];
        if (uses[ref] && s->cut[ref]) {
            map[ref] = pl_ir_argument_like(&stage->program, *op);
            pl_push(&stage->feeds, s->feeds[ref]);
        } else if (uses[ref]) {
            map[ref] = pl_copy_op(&stage->program, from, ref, map);
            stage->draws |= op->code == PL_OP_RANDOM;
            /* A custom gradient need not be linear, so it cannot be taken of a sum. */
            stage->mergeable &= op->code != PL_OP_RANDOM && op->code != PL_OP_RULE && op->code != PL_OP_PLUGIN;
        }
    }
    pl_copy_finish(&stage->program, results, count, map);
    free(uses);
}

/* The waiting value with the fewest arguments, whose stage therefore reads no other that is waiting. */
static pl_ref next_hoisted(const splitter *s)
{
    pl_ref best = PL_NO_REF;
    for (pl_ref ref = 0; ref < (pl_ref)s->program->ops.count; ref++)
        if (s->hoisted[ref] &&
            (best == PL_NO_REF || __builtin_popcountll(s->dependence[ref]) < __builtin_popcountll(s->dependence[best])))
            best = ref;
    return best;
}

/* Makes a stage of the waiting values with these arguments. Its results are those that something else reads. */
static void hoist_group(const splitter *s, uint64_t arguments)
{
    const pl_program *program = s->program;
    size_t count = program->ops.count;
    bool *edge = memcpy(pl_new(bool, count), s->cut, count);
    for (size_t ref = 0; ref < count; ref++)
        edge[ref] |= s->hoisted[ref] && s->dependence[ref] == arguments;
    int32_t *uses = pl_count_uses(program, program->results.at, program->results.count, edge, true);
    pl_ints results = {0};
    for (size_t ref = 0; ref < count; ref++) {
        if (edge[ref] && s->hoisted[ref] && uses[ref])
            pl_push(&results, (pl_ref)ref);
        s->hoisted[ref] &= !edge[ref];
    }
    if (results.count)
        add_stage(s, results.at, results.count);
    for (size_t i = 0; i < results.count; i++) {
        s->cut[results.at[i]] = true;
        s->feeds[results.at[i]] = (pl_feed){(int32_t)s->kernel->count - 1, (int32_t)i};
    }
    pl_release(&results);
    free(uses);
    free(edge);
}

void pl_split_stages(pl_kernel *kernel, const pl_program *program)
{
    size_t count = program->ops.count;
    splitter s = {
        program, kernel, pl_dependence(program), pl_new(bool, count), pl_new(bool, count), pl_new(pl_feed, count)};
    pl_each(argument, &program->arguments) {
        s.cut[*argument] = true;
        s.feeds[*argument] = (pl_feed){-1, program->ops.at[*argument].index};
    }
    choose_hoisted(&s);
    for (pl_ref next; kernel->count < MOST_STAGES && (next = next_hoisted(&s)) != PL_NO_REF;)
        hoist_group(&s, s.dependence[next]);
    add_stage(&s, program->results.at, program->results.count);
    free(s.dependence);
    free(s.hoisted);
    free(s.cut);
    free(s.feeds);
}
