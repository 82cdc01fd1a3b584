/* What a stage with free sizes needs besides: memory for its rows, and their division among threads. */
#include "engine/cpu/state.h"

static int64_t total_of(const pl_env *env, pl_count count, const pl_rows *calls)
{
    const pl_launch *launch = env->launch;
    if (pl_rows_adjacent(calls))
        return pl_count_before(launch, env->index, count, calls->numbers[0] + calls->count) -
               pl_count_before(launch, env->index, count, calls->numbers[0]);
    int64_t total = 0;
    for (int i = 0; i < calls->count; i++)
        total += pl_env_count(env, count, calls->numbers[i]);
    return total;
}

int64_t pl_cpu_total(const pl_env *env, pl_count count, const pl_rows *calls)
{
    return !calls->count ? 0 : count == PL_ONE ? calls->count : total_of(env, count, calls);
}

double pl_cpu_counted_cost(const pl_env *env, const pl_pass *pass, const pl_phase *phase, const pl_rows *calls)
{
    double cost = 0;
    pl_each(counted, &pass->counted_costs)
        if (!phase || counted->phase == phase - pass->phases.at)
            cost += (double)pl_cpu_total(env, counted->cost, calls);
    return cost;
}

int64_t pl_cpu_place_passing(const pl_env *env, const pl_rows *calls, float *memory)
{
    int64_t used = 0;
    for (size_t i = 0; calls->count && i < env->stage->buffers.count; i++) {
        const pl_buffer *buffer = &env->stage->buffers.at[i];
        if (buffer->area != PL_AREA_PASSING)
            continue;
        int64_t before = pl_count_before(env->launch, env->index, buffer->floats, calls->numbers[0]);
        int64_t end = pl_count_before(env->launch, env->index, buffer->floats, calls->numbers[calls->count - 1] + 1);
        if (memory)
            env->buffers[i] = memory + used - before;
        used += PL_ROUND_UP(end - before, PL_ALIGNMENT);
    }
    return used;
}

static int64_t scratch_for_call(const pl_env *env, const pl_pass *pass, const pl_phase *phase, int32_t call)
{
    int64_t floats = 0;
    for (int32_t i = 0; i < phase->share_count; i++)
        floats += pl_env_count(env, env->stage->tile_shares.at[phase->first_share + i].floats, call);
    pl_phase_info info = pl_info_of_phase(env, pass, phase);
    floats *= pl_tile_pieces(info, floats, pl_env_count(env, phase->pieces, call));
    floats += (int64_t)(phase->share_count + 1) * PL_ALIGNMENT;
    for (int32_t i = 0; info.needs_scratch && i < phase->count; i++) {
        const pl_op *op = &env->stage->program.ops.at[pass->ops.at[phase->first + i]];
        if (pl_is_axis_op(op))
            floats += pl_axis_scratch(op, pl_env_count(env, op->axes.b, call), pl_env_count(env, op->axes.c, call),
                                      pl_env_count(env, op->axes.d, call));
    }
    return floats;
}

int64_t pl_cpu_scratch_for_rows(const pl_env *env, const pl_pass *pass, const pl_rows *calls)
{
    int64_t most = 0;
    pl_each(phase, &pass->phases)
        for (int i = 0; (phase->share_count || pl_info_of_phase(env, pass, phase).needs_scratch) && i < calls->count;
             i++)
            most = PL_MAX(most, scratch_for_call(env, pass, phase, calls->numbers[i]));
    return PL_ROUND_UP(most, PL_ALIGNMENT);
}

bool pl_cpu_run_pieces(const pl_cpu *cpu, const pl_env *env, const pl_pass *pass, const pl_phase *phase,
                       const pl_rows *calls, pl_share share, pl_bad_value *bad)
{
    int64_t total = share.parts > 1 ? pl_cpu_total(env, phase->pieces, calls) : 0;
    int64_t from = pl_part_start(total, 1, share.part, share.parts);
    int64_t to = share.part + 1 < share.parts ? pl_part_start(total, 1, share.part + 1, share.parts) : INT64_MAX;
    bool whole_calls = pl_info_of_phase(env, pass, phase).accumulates;
    int64_t passed = 0;
    for (int i = 0; i < calls->count; i++) {
        pl_rows call = pl_one_of(calls, i);
        int64_t pieces = pl_env_count(env, phase->pieces, *call.numbers), middle = passed + pieces / 2;
        int64_t first = whole_calls ? 0 : PL_MAX(from - passed, 0);
        int64_t end = whole_calls ? pieces : PL_MIN(to - passed, pieces);
        passed += pieces;
        if ((whole_calls ? from <= middle && middle < to : first < end) &&
            !cpu->kernels.pieces(env, pass, phase, &call, first, end, bad))
            return false;
    }
    return true;
}

void pl_cpu_multiply_rows(const pl_cpu *cpu, const pl_env *env, pl_ref ref, const pl_rows *calls, pl_share rows,
                          pl_share columns)
{
    const pl_program *program = &env->stage->program;
    const pl_op *op = &program->ops.at[ref];
    int64_t total = pl_cpu_total(env, op->rows, calls);
    int64_t row = pl_part_start(total, PL_ROW_UNIT, rows.part, rows.parts);
    int64_t left = pl_part_start(total, PL_ROW_UNIT, rows.part + 1, rows.parts) - row;
    int i = 0;
    for (int64_t blocks = (left + PL_MOST_PRODUCT_ROWS - 1) / PL_MOST_PRODUCT_ROWS; left; blocks--) {
        pl_product_rows block;
        int wanted = (int)PL_MIN(left, PL_ROUND_UP((left + blocks - 1) / blocks, PL_ROW_UNIT));
        for (block.count = 0; block.count < wanted;) {
            pl_rows call = pl_one_of(calls, i);
            int64_t own = pl_env_count(env, op->rows, *call.numbers);
            if (row >= own) {
                row -= own;
                i++;
                continue;
            }
            int taken = (int)PL_MIN(own - row, wanted - block.count);
            pl_locate_rows(env, pl_input(program, op, 0), &call, row, taken, block.x + block.count);
            if (op->input_count > 1)
                pl_locate_rows(env, pl_input(program, op, 1), &call, row, taken, block.addend + block.count);
            pl_locate_rows(env, ref, &call, row, taken, block.y + block.count);
            block.count += taken;
            row += taken;
        }
        pl_cpu_multiply(cpu, env, ref, &block, columns);
        left -= wanted;
    }
}
