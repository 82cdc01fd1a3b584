/* Runs axis operations on whole calls, and a phase on some pieces of one call, a tile at a time. */
#include "engine/cpu/isa/tile.h"

enum { OWN = PL_AXIS_INPUTS };

INLINE int64_t length_in(const pl_frame *frame, pl_dim length, int32_t call)
{
    const int64_t *sizes = frame->index + frame->launch->sizes + (size_t)call * (size_t)frame->launch->size_count;
    return !pl_dim_is_free(length) ? length : length == pl_free_size(0) ? *sizes : pl_dim_evaluate(length, sizes);
}

INLINE void find_lengths(pl_axis_job *job, const pl_frame *frame, int32_t call)
{
    const pl_axis_lengths *axes = &job->op->axes;
    job->a = pl_frame_count(frame, axes->a, call);
    job->b = pl_frame_count(frame, axes->b, call);
    job->c = pl_frame_count(frame, axes->c, call);
    job->d = pl_frame_count(frame, axes->d, call);
    job->table = job->op->input_count > 2 ? pl_frame_count(frame, axes->table, call) : 0;
    job->start = length_in(frame, axes->start, call);
}

INLINE void start_job(pl_axis_job *job, const pl_frame *frame, pl_ref ref, const pl_rows *call)
{
    const pl_program *program = &frame->stage->program;
    const pl_op_notes *notes = &frame->prepared->notes.at[ref];
    job->op = &program->ops.at[ref];
    job->by_outer = notes->by_outer;
    job->same_everywhere = notes->scalars;
    job->places_known = 0;
    job->items = NULL;
    job->in[0] = job->in[1] = NULL;
    job->out = pl_start_of(frame, ref, call);
    for (int i = 0; i < job->op->input_count; i++)
        job->in[i] = pl_start_of(frame, pl_input(program, job->op, i), call);
    if (notes->reads_list) {
        job->items = frame->index + (job->in[0] - frame->memory);
        job->in[0] = frame->memory;
    }
}

bool ISA(pl_check_finite)(const pl_frame *frame, const float *x, int64_t count, pl_bad_value *bad)
{
    for (int64_t i = 0; frame->finiteness && i < count; i++)
        if (isnan(x[i]) || (isinf(x[i]) && frame->finiteness == PL_REFUSE_INFINITE)) {
            *bad = (pl_bad_value){.number = x[i], .limit = PL_NOT_FINITE};
            return false;
        }
    return true;
}

static int64_t floats_in(const pl_frame *frame, const pl_op *op, int32_t call)
{
    return op->size * pl_frame_count(frame, op->rows, call);
}

static void start_accumulating(const pl_frame *frame, const pl_axis_job *job, int32_t call)
{
    memset(job->out, 0, (size_t)floats_in(frame, job->op, call) * sizeof *job->out);
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_start_scatter)(job);
}

INLINE bool finish_job(const pl_frame *frame, const pl_axis_job *job, int32_t call, pl_bad_value *bad)
{
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_finish_scatter)(job);
    return !frame->finiteness || ISA(pl_check_finite)(frame, job->out, floats_in(frame, job->op, call), bad);
}

static bool blame(pl_bad_value *bad, pl_ref ref, int32_t call)
{
    bad->op = ref;
    bad->row = call;
    return false;
}

INLINE int64_t pieces_in(const pl_frame *frame, const pl_op_notes *notes, int32_t call)
{
    return pl_frame_count(frame, notes->pieces.outer, call) * pl_frame_count(frame, notes->pieces.inner, call);
}

/* The sum of a list is most of the work in a model that goes node by node, so it has a loop of its own. */
static void add_lists(const pl_frame *frame, pl_ref ref, const pl_rows *calls)
{
    const pl_op *op = &frame->stage->program.ops.at[ref];
    int64_t spare[2][PL_MOST_TILE_ROWS];
    pl_view lists = pl_view_of(frame, pl_input(&frame->stage->program, op, 0), calls, spare[0]);
    pl_view sums = pl_view_of(frame, ref, calls, spare[1]);
    for (int i = 0; i < calls->count; i++)
        ISA(pl_add_up)
    (pl_row_of(sums, i), frame->memory, frame->index + lists.offsets[i],
     pl_frame_count(frame, op->axes.b, calls->numbers[i]), op->size);
}

static void write_sizes(const pl_frame *frame, pl_ref ref, const pl_rows *calls)
{
    int64_t spare[PL_MOST_TILE_ROWS];
    pl_view numbers = pl_view_of(frame, ref, calls, spare);
    for (int i = 0; i < calls->count; i++)
        *pl_row_of(numbers, i) =
            (float)length_in(frame, frame->stage->program.ops.at[ref].axes.start, calls->numbers[i]);
}

bool ISA(pl_run_on_calls)(const pl_frame *frame, pl_ref ref, const pl_rows *calls, pl_bad_value *bad)
{
    const pl_op_notes *notes = &frame->prepared->notes.at[ref];
    const pl_op *op = &frame->stage->program.ops.at[ref];
    if (op->code == PL_OP_SIZE) {
        write_sizes(frame, ref, calls);
        return true;
    }
    if (notes->reads_list && op->code == PL_OP_REDUCE && op->index == PL_SUM && !op->rows && !frame->finiteness) {
        add_lists(frame, ref, calls);
        return true;
    }
    for (int i = 0; i < calls->count; i++) {
        pl_rows call = pl_one_of(calls, i);
        int32_t number = *call.numbers;
        pl_axis_job job;
        start_job(&job, frame, ref, &call);
        find_lengths(&job, frame, number);
        job.scratch = frame->scratch;
        if (notes->pieces.accumulates)
            start_accumulating(frame, &job, number);
        if (!ISA(pl_run_axis_op)(&job, 0, pieces_in(frame, notes, number), bad) ||
            !finish_job(frame, &job, number, bad))
            return blame(bad, ref, number);
    }
    return true;
}

/* Finds once for a call what every tile needs. Returns the end of the steps. */
static pl_step *plan_steps(const pl_frame *frame, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                           const int64_t *shares, float *scratch)
{
    const pl_stage *stage = frame->stage;
    int32_t number = *call->numbers;
    int64_t pieces = pl_frame_count(frame, phase->pieces, number);
    pl_step *step = frame->steps;
    for (const pl_ref *ref = pass->ops.at + phase->first; ref < pass->ops.at + phase->first + phase->count; ref++) {
        const pl_op *op = &stage->program.ops.at[*ref];
        const pl_op_notes *notes = &frame->prepared->notes.at[*ref];
        if (pl_frame_skips(frame, *ref))
            continue;
        int64_t own = pieces_in(frame, notes, number);
        step->ref = *ref;
        step->each = own == pieces || !pieces ? 1 : own / pieces;
        step->planned = pl_is_axis_op(op) || (notes->flat && !frame->finiteness);
        if (step->planned)
            start_job(&step->job, frame, *ref, call);
        for (int i = 0; step->planned && i <= op->input_count; i++) {
            pl_ref operand = i < op->input_count ? pl_input(&stage->program, op, i) : *ref;
            bool in_tile = stage->places.at[operand].area == PL_AREA_TILE;
            step->shifts[i < op->input_count ? i : OWN] = in_tile ? shares[stage->places.at[operand].index] : 0;
        }
        if (pl_is_axis_op(op)) {
            pl_axis_job *job = &step->job;
            find_lengths(job, frame, number);
            job->scratch = scratch;
            scratch += pl_axis_scratch(op, job->b, job->c, job->d);
            job->places_known =
                op->input_count > 1 && !step->shifts[1] && (op->input_count < 3 || !step->shifts[2]) ? job->d : 0;
        }
        step++;
    }
    return step;
}

static bool run_rows(tile *t, pl_ref ref, int64_t first, int64_t end, pl_bad_value *bad)
{
    for (t->first_row = first; t->first_row < end; t->first_row += t->count) {
        t->count = (int)PL_MIN(PL_MOST_TILE_ROWS, end - t->first_row);
        if (!ISA(pl_run_row_op)(t, ref, bad))
            return false;
    }
    return true;
}

static void map_flat(const pl_axis_job *job, int64_t first, int64_t end)
{
    static const int64_t no_offset;
    pl_view views[PL_OWN_VALUE + 1];
    int64_t size = job->op->size;
    for (int i = 0; i < job->op->input_count; i++)
        views[i] = (pl_view){(float *)job->in[i] + (job->same_everywhere >> i & 1 ? 0 : first * size), &no_offset};
    views[PL_OWN_VALUE] = (pl_view){job->out + first * size, &no_offset};
    ISA(pl_map)((pl_fn)job->op->index, views, job->same_everywhere, 1, (end - first) * size);
}

static bool run_step(const pl_step *step, tile *t, int64_t first, int64_t end, pl_bad_value *bad)
{
    const pl_frame *frame = t->frame;
    const pl_axis_job *job = &step->job;
    if (!step->planned)
        return run_rows(t, step->ref, first * step->each, end * step->each, bad);
    if (job->op->code == PL_OP_MAP) {
        map_flat(job, first * step->each, end * step->each);
        return true;
    }
    if (!ISA(pl_run_axis_op)(job, first * step->each, end * step->each, bad))
        return false;
    const pl_op_notes *notes = &frame->prepared->notes.at[step->ref];
    if (!frame->finiteness || notes->pieces.accumulates)
        return true;
    int32_t call = *t->calls->numbers;
    int64_t floats = floats_in(frame, job->op, call) / pieces_in(frame, notes, call) * step->each;
    return ISA(pl_check_finite)(frame, job->out + first * floats, (end - first) * floats, bad);
}

/* What lies in the tile is given as where it would start if all the call's pieces were there. */
static void move_tile(pl_step *step, int64_t pieces)
{
    for (int i = 0; i < step->job.op->input_count; i++)
        step->job.in[i] -= pieces * step->shifts[i];
    step->job.out -= pieces * step->shifts[OWN];
}

bool ISA(pl_run_pieces)(const pl_frame *frame, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                        int64_t first, int64_t end, pl_bad_value *bad)
{
    int32_t number = *call->numbers;
    const pl_tile_share *in_tile = frame->stage->tile_shares.at + phase->first_share;
    pl_phase_notes notes = pl_notes_of_phase(frame, pass, phase);
    int64_t floats = 0, *shares = frame->shares;
    for (int32_t i = 0; i < phase->share_count; i++)
        floats += shares[in_tile[i].buffer] = pl_frame_count(frame, in_tile[i].floats, number);
    int64_t most = pl_tile_pieces(notes, floats, end - first);
    float *unused = frame->scratch;
    for (int32_t i = 0; i < phase->share_count; i++) {
        frame->buffers[in_tile[i].buffer] = unused - first * shares[in_tile[i].buffer];
        unused += PL_ROUND_UP(most * shares[in_tile[i].buffer], PL_ALIGNMENT);
    }
    pl_step *steps = frame->steps, *steps_end = plan_steps(frame, pass, phase, call, shares, unused);
    for (pl_step *step = steps; notes.accumulates && step < steps_end; step++)
        if (frame->prepared->notes.at[step->ref].pieces.accumulates)
            start_accumulating(frame, &step->job, number);
    tile t;
    t.frame = frame;
    t.program = &frame->stage->program;
    t.calls = call;
    t.within_call = true;
    for (int64_t piece = first; piece < end; piece += most) {
        for (int32_t i = 0; piece > first && i < phase->share_count; i++)
            frame->buffers[in_tile[i].buffer] -= most * shares[in_tile[i].buffer];
        for (pl_step *step = steps; step < steps_end; step++) {
            if (piece > first && step->planned)
                move_tile(step, most);
            if (!run_step(step, &t, piece, PL_MIN(piece + most, end), bad))
                return blame(bad, step->ref, number);
        }
    }
    for (pl_step *step = steps; notes.accumulates && step < steps_end; step++)
        if (frame->prepared->notes.at[step->ref].pieces.accumulates && !finish_job(frame, &step->job, number, bad))
            return blame(bad, step->ref, number);
    return true;
}
