/* Runs a phase on some pieces of one call, a tile at a time. */
#include "engine/cpu/isa/tile.h"

INLINE pl_axis_job axis_job(const pl_frame *frame, pl_ref ref, const pl_rows *call)
{
    const pl_program *program = &frame->stage->program;
    const pl_op *op = &program->ops.at[ref];
    const pl_op_notes *notes = &frame->prepared->notes.at[ref];
    int32_t number = *call->numbers;
    pl_axis_job job = {.op = op,
                       .a = pl_frame_count(frame, op->axes.a, number),
                       .b = pl_frame_count(frame, op->axes.b, number),
                       .c = pl_frame_count(frame, op->axes.c, number),
                       .d = pl_frame_count(frame, op->axes.d, number),
                       .start = op->axes.start,
                       .by_outer = notes->by_outer,
                       .out = pl_start_of(frame, ref, call)};
    if (pl_dim_is_free(job.start))
        job.start = pl_dim_evaluate(job.start, frame->index + frame->launch->sizes +
                                                   (size_t)number * (size_t)frame->launch->size_count);
    if (op->input_count)
        job.x = pl_start_of(frame, pl_input(program, op, 0), call);
    if (op->input_count > 1)
        job.y = pl_start_of(frame, pl_input(program, op, 1), call);
    if (notes->reads_list) {
        job.items = frame->index + (job.x - frame->memory);
        job.x = frame->memory;
    }
    return job;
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
    fill(job->out, 0, floats_in(frame, job->op, call));
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_start_scatter)(job);
}

static bool finish_accumulating(const pl_frame *frame, const pl_axis_job *job, int32_t call, pl_bad_value *bad)
{
    if (job->op->code == PL_OP_SCATTER)
        ISA(pl_finish_scatter)(job);
    return ISA(pl_check_finite)(frame, job->out, floats_in(frame, job->op, call), bad);
}

static bool blame(pl_bad_value *bad, pl_ref ref, int32_t call)
{
    bad->op = ref;
    bad->row = call;
    return false;
}

static int64_t pieces_in(const pl_frame *frame, const pl_op_notes *notes, int32_t call)
{
    return pl_frame_count(frame, notes->pieces.outer, call) * pl_frame_count(frame, notes->pieces.inner, call);
}

bool ISA(pl_run_on_calls)(const pl_frame *frame, pl_ref ref, const pl_rows *calls, pl_bad_value *bad)
{
    const pl_op_notes *notes = &frame->prepared->notes.at[ref];
    for (int i = 0; i < calls->count; i++) {
        pl_rows call = pl_one_of(calls, i);
        int32_t number = *call.numbers;
        pl_axis_job job = axis_job(frame, ref, &call);
        job.scratch = frame->scratch;
        if (notes->pieces.accumulates)
            start_accumulating(frame, &job, number);
        if (!ISA(pl_run_axis_op)(&job, 0, pieces_in(frame, notes, number), bad) ||
            ((notes->pieces.accumulates || frame->finiteness) &&
             !(notes->pieces.accumulates
                   ? finish_accumulating(frame, &job, number, bad)
                   : ISA(pl_check_finite)(frame, job.out, floats_in(frame, job.op, number), bad))))
            return blame(bad, ref, number);
    }
    return true;
}

/* One call's way through a phase. */
typedef struct {
    const pl_frame *frame;
    const pl_ref *ops, *end;
    const pl_rows *call;
    int64_t pieces;
    float *scratch; /* for the operations, after the tile */
} journey;

/* Operations that go on from tile to tile have their own scratch memory, one after the other. */
static pl_axis_job job_with_scratch(const journey *j, pl_ref ref, float **scratch)
{
    pl_axis_job job = axis_job(j->frame, ref, j->call);
    job.scratch = *scratch;
    *scratch += pl_axis_scratch(job.op, job.b, job.c, job.d);
    return job;
}

static bool run_rows(tile *t, pl_ref ref, int64_t first, int64_t end, pl_bad_value *bad)
{
    int64_t most = t->frame->prepared->notes.at[ref].flat && !t->frame->finiteness ? INT32_MAX : PL_MOST_TILE_ROWS;
    for (t->first_row = first; t->first_row < end; t->first_row += t->count) {
        t->count = (int)PL_MIN(most, end - t->first_row);
        if (!ISA(pl_run_row_op)(t, ref, bad))
            return false;
    }
    return true;
}

static bool run_tile(const journey *j, tile *t, int64_t first, int64_t end, pl_bad_value *bad)
{
    const pl_frame *frame = j->frame;
    int32_t call = *j->call->numbers;
    float *scratch = j->scratch;
    for (const pl_ref *ref = j->ops; ref < j->end; ref++) {
        const pl_op *op = &t->program->ops.at[*ref];
        const pl_op_notes *notes = &frame->prepared->notes.at[*ref];
        if (pl_frame_skips(frame, *ref))
            continue;
        int64_t own = pieces_in(frame, notes, call), each = own == j->pieces ? 1 : own / j->pieces;
        if (!pl_is_axis_op(op)) {
            if (!run_rows(t, *ref, first * each, end * each, bad))
                return false;
            continue;
        }
        pl_axis_job job = job_with_scratch(j, *ref, &scratch);
        if (job.y)
            job.places_known = frame->stage->places.at[pl_input(t->program, op, 1)].area == PL_AREA_TILE ? 0 : job.d;
        if (!ISA(pl_run_axis_op)(&job, first * each, end * each, bad))
            return blame(bad, *ref, call);
        int64_t floats = frame->finiteness && !notes->pieces.accumulates ? floats_in(frame, op, call) / j->pieces : 0;
        if (floats && !ISA(pl_check_finite)(frame, job.out + first * floats, (end - first) * floats, bad))
            return blame(bad, *ref, call);
    }
    return true;
}

static bool start_or_finish(const journey *j, bool finish, pl_bad_value *bad)
{
    int32_t call = *j->call->numbers;
    float *scratch = j->scratch;
    for (const pl_ref *ref = j->ops; ref < j->end; ref++) {
        const pl_op *op = &j->frame->stage->program.ops.at[*ref];
        bool accumulates = j->frame->prepared->notes.at[*ref].pieces.accumulates;
        if (pl_frame_skips(j->frame, *ref) || (!accumulates && op->code != PL_OP_TOP && op->code != PL_OP_SCATTER))
            continue;
        pl_axis_job job = job_with_scratch(j, *ref, &scratch);
        if (accumulates && !finish)
            start_accumulating(j->frame, &job, call);
        else if (accumulates && !finish_accumulating(j->frame, &job, call, bad))
            return blame(bad, *ref, call);
    }
    return true;
}

bool ISA(pl_run_pieces)(const pl_frame *frame, const pl_pass *pass, const pl_phase *phase, const pl_rows *call,
                        int64_t first, int64_t end, pl_bad_value *bad)
{
    int32_t number = *call->numbers;
    const pl_tile_share *shares = frame->stage->tile_shares.at + phase->first_share;
    pl_phase_notes notes = pl_notes_of_phase(frame, pass, phase);
    int64_t floats = 0;
    for (int32_t i = 0; i < phase->share_count; i++)
        floats += pl_frame_count(frame, shares[i].floats, number);
    int64_t most = pl_tile_pieces(notes, floats, end - first);
    journey j = {frame,
                 pass->ops.at + phase->first,
                 pass->ops.at + phase->first + phase->count,
                 call,
                 pl_frame_count(frame, phase->pieces, number),
                 frame->scratch + PL_ROUND_UP(most * floats, PL_ALIGNMENT) +
                     (int64_t)phase->share_count * PL_ALIGNMENT};
    tile t;
    t.frame = frame;
    t.program = &frame->stage->program;
    t.calls = call;
    t.within_call = true;
    if (notes.accumulates)
        start_or_finish(&j, false, bad);
    for (int64_t piece = first; piece < end; piece += most) {
        float *unused = frame->scratch;
        for (int32_t i = 0; i < phase->share_count; i++) {
            int64_t share = pl_frame_count(frame, shares[i].floats, number);
            frame->buffers[shares[i].buffer] = unused - piece * share;
            unused += PL_ROUND_UP(most * share, PL_ALIGNMENT);
        }
        if (!run_tile(&j, &t, piece, PL_MIN(piece + most, end), bad))
            return false;
    }
    return !notes.accumulates || start_or_finish(&j, true, bad);
}
