/* Orders a pass's operations, and cuts them into phases.
 *
 * An operation on free sizes consists of *pieces* that do not depend on each other: rows, mostly. Those whose pieces
 * line up share a phase, which goes through a few pieces at a time, so that what they hand each other is never stored
 * whole. That is all that fuses attention, or a gather with the sum that follows it. */
#include "model/ir/passes.h"

typedef struct {
    pl_ref producer;
    bool local; /* a piece of the reader needs only the same piece of it */
} edge;

typedef struct {
    pl_count pieces; /* that it shares with what is recomputed for it */
    bool recomputed;
    PL_VEC(edge) reads;
    int32_t readers;       /* that are yet to get a phase */
    int32_t phase;         /* the last that has it, from 1 */
    int32_t barring_phase; /* the last that reads it whole */
    int32_t reading_phase;
} node;

typedef struct {
    pl_stage *stage;
    pl_program *program;
    const int32_t *uses;
    bool stores_axes;
    node *nodes;
    int32_t phases;
} orderer;

static bool is_wide(const orderer *o, const pl_op *op)
{
    return op->code == PL_OP_PRODUCT || op->code == PL_OP_PLUGIN || op->code == PL_OP_UNPLUG ||
           (o->stores_axes && op->code == PL_OP_CONTRACT);
}

/* A matrix that many rows may share is read once for several, so its product wants more rows than a tile has. */
static bool stands_alone(const orderer *o, const pl_op *op)
{
    enum { WORTH_SHARING = 1024 };
    if (is_wide(o, op) || op->code != PL_OP_MATMUL || op->rows)
        return is_wide(o, op);
    const pl_op *matrix = &o->program->ops.at[pl_behind_views(o->program, pl_input(o->program, op, 1))];
    return op->matmul.m == 1 && op->matmul.k * op->matmul.n >= WORTH_SHARING &&
           (matrix->code == PL_OP_ARGUMENT || pl_is_lookup(o->program, matrix));
}

pl_pieces pl_op_pieces(const pl_program *program, const pl_op *op)
{
    if (!pl_is_axis_op(op))
        return (pl_pieces){.outer = op->rows, .whole = op->code == PL_OP_MERGE};
    pl_axis_lengths n = op->axes;
    bool a_is_free = pl_count_is_free(&program->counts, n.a);
    switch (op->code) {
    case PL_OP_STACK:
        return (pl_pieces){.inner = n.b, .whole = 1};
    case PL_OP_SPREAD:
        return (pl_pieces){.outer = n.a, .inner = a_is_free ? PL_ONE : n.b, .whole = a_is_free ? 0 : 3};
    case PL_OP_GATHER:
        return (pl_pieces){.outer = n.a, .inner = a_is_free ? PL_ONE : n.d, .whole = !a_is_free};
    case PL_OP_SCATTER:
        return (pl_pieces){
            .outer = n.a, .inner = a_is_free ? PL_ONE : n.d, .whole = op->input_count > 2, .accumulates = !a_is_free};
    case PL_OP_CONTRACT:
        return (pl_pieces){
            .outer = n.a, .inner = op->index ? n.c : n.b, .whole = op->index ? 0 : 2, .accumulates = op->index};
    default:
        return (pl_pieces){.outer = n.a};
    }
}

/* PL_ONE if it takes a call at a time. */
static pl_count own_pieces(const orderer *o, const pl_op *op)
{
    if (o->stores_axes)
        return op->rows;
    pl_pieces pieces = pl_op_pieces(o->program, op);
    pl_count count = pl_count_times(&o->program->counts, pieces.outer, pieces.inner);
    return pl_count_is_free(&o->program->counts, count) ? count : PL_ONE;
}

/* What two lots of pieces have in common, or -1 if that is too little to go through a few at a time. */
static pl_count line_up(const orderer *o, pl_count a, pl_count b)
{
    pl_count common = a == b ? a : pl_count_gcd(&o->program->counts, a, b);
    return a == b || (!o->stores_axes && pl_count_is_free(&o->program->counts, common)) ? common : -1;
}

static bool reads_locally(const orderer *o, const pl_op *op, int input)
{
    return o->stores_axes && pl_is_axis_op(op) ? false
                                               : !(input < 2 && pl_op_pieces(o->program, op).whole >> input & 1);
}

/* What only repeats a smaller value is cheaper to make again than to store. */
static bool repeats(const pl_program *program, const pl_op *op)
{
    return op->code == PL_OP_GATHER || op->code == PL_OP_ARANGE || (op->code == PL_OP_SPREAD && op->input_count == 1) ||
           (op->code == PL_OP_REMAP && pl_input_size(program, op, 0) < op->size);
}

/* Returns whether it had to store something that was to be recomputed. */
static bool line_up_inputs(const orderer *o, pl_ref ref)
{
    const pl_op *op = &o->program->ops.at[ref];
    node *reader = &o->nodes[ref];
    bool takes_pieces = pl_op_runs(op) && !stands_alone(o, op) && !pl_is_lookup(o->program, op), changed = false;
    reader->pieces = own_pieces(o, op);
    for (int i = 0; !pl_is_view(op) && i < op->input_count; i++) {
        pl_ref source = pl_behind_views(o->program, pl_input(o->program, op, i));
        node *input = &o->nodes[source];
        if (!input->recomputed)
            continue;
        int32_t block = o->program->ops.at[source].block; /* whose work must not be done for other calls */
        bool near = takes_pieces && reads_locally(o, op, i) && (!block || block == op->block);
        pl_count common = near ? line_up(o, reader->pieces, input->pieces) : -1;
        reader->pieces = common < 0 ? reader->pieces : common;
        input->recomputed = common >= 0;
        changed |= common < 0;
    }
    return changed;
}

static void choose_recomputed(const orderer *o)
{
    pl_ref count = (pl_ref)o->program->ops.count;
    for (pl_ref ref = 0; ref < count; ref++) {
        const pl_op *op = &o->program->ops.at[ref];
        o->nodes[ref].recomputed = !o->stores_axes && repeats(o->program, op) && own_pieces(o, op);
    }
    pl_ints roots = pl_stage_roots(o->stage);
    pl_each(root, &roots)
        o->nodes[pl_behind_views(o->program, *root)].recomputed = false;
    pl_release(&roots);
    for (bool changed = true; changed;) {
        changed = false;
        for (pl_ref ref = 0; ref < count; ref++)
            changed |= o->uses[ref] && line_up_inputs(o, ref);
    }
}

static void add_read(const orderer *o, node *reader, pl_ref ref, bool local);

static void add_reads(const orderer *o, node *reader, const pl_op *op)
{
    for (int i = 0; i < op->input_count; i++)
        add_read(o, reader, pl_input(o->program, op, i), reads_locally(o, op, i));
}

static void add_read(const orderer *o, node *reader, pl_ref ref, bool local)
{
    const pl_op *op = &o->program->ops.at[ref];
    if (pl_is_view(op)) {
        add_read(o, reader, pl_input(o->program, op, 0), local && !(o->stores_axes && op->code == PL_OP_RESHAPE));
        return;
    }
    if (pl_op_runs(op))
        pl_push(&reader->reads, (edge){ref, local});
    if (pl_is_lookup(o->program, op))
        add_read(o, reader, pl_input(o->program, op, 1), local);
    else if (o->nodes[ref].recomputed)
        add_reads(o, reader, op);
}

static bool can_join(const orderer *o, const pl_phase *phase, pl_ref ref)
{
    const pl_op *op = &o->program->ops.at[ref];
    const node *n = &o->nodes[ref];
    if (op->block != phase->block || stands_alone(o, op) || line_up(o, phase->pieces, n->pieces) < 0)
        return false;
    bool unfinished = pl_op_pieces(o->program, op).accumulates && n->reading_phase == o->phases;
    return !unfinished && (n->barring_phase != o->phases || (!phase->pieces && !o->stores_axes));
}

/* Operations on the largest values wait the longest, so that as many as possible are ready together. */
static int64_t patience(const orderer *o, pl_ref ref)
{
    const pl_op *op = &o->program->ops.at[ref];
    const pl_product_of_lengths *counts = o->program->counts.at;
    int64_t degree = counts[op->rows].degree;
    for (int i = 0; i < op->input_count; i++)
        degree = PL_MAX(degree, counts[o->program->ops.at[pl_input(o->program, op, i)].rows].degree);
    return !o->nodes[ref].pieces || stands_alone(o, op) ? 0 : degree + (op->code == PL_OP_SCATTER);
}

static void enter(orderer *o, pl_pass *pass, pl_ints *ready, size_t which, pl_ref first)
{
    pl_ref ref = ready->at[which];
    ready->at[which] = ready->at[--ready->count];
    pl_phase *phase = &pl_last(&pass->phases);
    phase->pieces = line_up(o, phase->pieces, o->nodes[ref].pieces);
    pl_push(&pass->ops, ref);
    pl_each(read, &o->nodes[ref].reads) {
        node *producer = &o->nodes[read->producer];
        if (producer->recomputed && producer->phase != o->phases)
            pl_push(&pass->ops, read->producer);
        producer->phase = producer->reading_phase = o->phases;
        if (!read->local)
            producer->barring_phase = o->phases;
        if (!producer->recomputed && read->producer >= first && !--producer->readers)
            pl_push(ready, read->producer);
    }
}

static void open_phase(const orderer *o, pl_pass *pass, const pl_op *op, pl_count pieces)
{
    pl_push(&pass->phases, (pl_phase){.block = op->block,
                                      .first = (int32_t)pass->ops.count,
                                      .wide = is_wide(o, op),
                                      .alone = stands_alone(o, op),
                                      .pieces = pieces});
}

static int compare_refs(const void *a, const void *b)
{
    return *(const pl_ref *)a - *(const pl_ref *)b;
}

static void fill_phase(orderer *o, pl_pass *pass, pl_ints *ready, pl_ref first)
{
    size_t opener = 0;
    for (size_t i = 1; i < ready->count; i++) {
        int64_t more = patience(o, ready->at[i]) - patience(o, ready->at[opener]);
        opener = more < 0 || (!more && ready->at[i] > ready->at[opener]) ? i : opener;
    }
    o->phases++;
    open_phase(o, pass, &o->program->ops.at[ready->at[opener]], o->nodes[ready->at[opener]].pieces);
    pl_phase *phase = &pl_last(&pass->phases);
    enter(o, pass, ready, opener, first);
    for (size_t i = 0; !phase->alone && i < ready->count;)
        if (can_join(o, phase, ready->at[i]))
            enter(o, pass, ready, i, first);
        else
            i++;
    phase->count = (int32_t)pass->ops.count - phase->first;
    qsort(pass->ops.at + phase->first, (size_t)phase->count, sizeof(pl_ref), compare_refs);
}

/* From the results backwards, so that a value is made in the phase that first reads it, if it can be. */
static void order_by_pieces(orderer *o, pl_pass *pass, pl_ref first, pl_ref end)
{
    pl_ints ready = {0};
    for (pl_ref ref = end; ref-- > first;) {
        const pl_op *op = &o->program->ops.at[ref];
        node *n = &o->nodes[ref];
        if (!o->uses[ref] || !pl_op_runs(op) || n->recomputed)
            continue;
        add_reads(o, n, op);
        for (int32_t block = op->block; block; block = o->program->blocks.at[block].parent)
            add_read(o, n, o->program->blocks.at[block].condition, false);
        pl_each(read, &n->reads)
            o->nodes[read->producer].readers++;
        if (!n->readers)
            pl_push(&ready, ref);
    }
    pl_pass reversed = {0};
    while (ready.count)
        fill_phase(o, &reversed, &ready, first);
    for (size_t i = reversed.phases.count; i--;) {
        pl_push(&pass->phases, reversed.phases.at[i]);
        pl_last(&pass->phases).first = (int32_t)pass->ops.count;
        pl_append(&pass->ops, reversed.ops.at + reversed.phases.at[i].first, (size_t)reversed.phases.at[i].count);
    }
    pl_release(&reversed.ops);
    pl_release(&reversed.phases);
    pl_release(&ready);
}

static void keep_order(const orderer *o, pl_pass *pass, pl_ref first, pl_ref end)
{
    for (pl_ref ref = first; ref < end; ref++) {
        const pl_op *op = &o->program->ops.at[ref];
        if (!o->uses[ref] || !pl_op_runs(op))
            continue;
        if (!pass->phases.count || pl_last(&pass->phases).alone || stands_alone(o, op) ||
            pl_last(&pass->phases).block != op->block)
            open_phase(o, pass, op, PL_ONE);
        pl_push(&pass->ops, ref);
        pl_last(&pass->phases).count++;
    }
}

void pl_cut_phases(pl_stage *stage, const int32_t *uses, bool stores_axes)
{
    pl_ref count = (pl_ref)stage->program.ops.count;
    orderer o = {stage, &stage->program, uses, stores_axes, pl_new(node, (size_t)count), 0};
    bool has_rows = false;
    for (pl_ref ref = 0; ref < count; ref++) {
        const pl_op *op = &stage->program.ops.at[ref];
        has_rows |= uses[ref] && (op->rows || pl_is_axis_op(op));
    }
    if (has_rows) {
        choose_recomputed(&o);
        order_by_pieces(&o, &stage->forward, 0, stage->first_backward);
        order_by_pieces(&o, &stage->backward, stage->first_backward, count);
    } else {
        keep_order(&o, &stage->forward, 0, stage->first_backward);
        keep_order(&o, &stage->backward, stage->first_backward, count);
    }
    for (pl_ref ref = 0; ref < count; ref++)
        pl_release(&o.nodes[ref].reads);
    free(o.nodes);
}
