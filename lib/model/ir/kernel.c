#include "model/ir/axes.h"
#include "model/ir/passes.h"

#include <float.h>

pl_ints pl_stage_roots(const pl_stage *stage)
{
    pl_ints roots = {0};
    pl_append(&roots, stage->program.results.at, stage->program.results.count);
    pl_append(&roots, stage->sinks.at, stage->sinks.count);
    pl_each(gradient, &stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            pl_push(&roots, *gradient);
    return roots;
}

/* What leaves a stage needs an address in the engine's memory, so anything else is copied there. A result's gradient
 * that is only passed on has one already. */
static pl_ref with_address(pl_stage *stage, pl_ref ref)
{
    pl_program *program = &stage->program;
    pl_op copy = {.code = PL_OP_CONCAT, .size = program->ops.at[ref].size};
    const pl_op *op = &program->ops.at[pl_behind_views(program, ref)];
    bool elsewhere = op->code == PL_OP_PARAM || op->code == PL_OP_CONSTANT || pl_is_lookup(program, op) ||
                     (op->code == PL_OP_ARGUMENT && (size_t)op->index < stage->feeds.count) ||
                     op - program->ops.at < stage->first_backward;
    return elsewhere ? pl_ir_emit(program, copy, &ref, 1) : pl_ir_dense(program, ref);
}

/* Appends the factors of a sum of outer products of one height. False if the value is anything else. */
static bool list_factors(const pl_program *program, pl_ref ref, pl_ints *factors, int depth)
{
    enum { DEEPEST = 8 };
    const pl_op *op = &program->ops.at[ref];
    if (op->block || op->rows || depth > DEEPEST)
        return false;
    if (op->code == PL_OP_MAP && op->index == PL_FN_add)
        return pl_input_size(program, op, 0) == pl_input_size(program, op, 1) &&
               list_factors(program, pl_input(program, op, 0), factors, depth + 1) &&
               list_factors(program, pl_input(program, op, 1), factors, depth + 1);
    if (op->code != PL_OP_MATMUL || op->matmul.k != 1)
        return false;
    pl_append(factors, program->inputs.at + op->first_input, 2);
    return op->matmul.m == program->ops.at[factors->at[PL_FACTORS_HEAD]].size;
}

static void factor_gradient(pl_stage *stage, size_t feed)
{
    pl_program *program = &stage->program;
    pl_ref *gradient = &stage->feed_gradients.at[feed];
    int64_t size = program->ops.at[*gradient].size;
    pl_ints parts = {0};
    pl_extend(&parts, PL_FACTORS_HEAD);
    if (size >= PL_SMALLEST_FACTORED && list_factors(program, *gradient, &parts, 0)) {
        int64_t height = program->ops.at[parts.at[PL_FACTORS_HEAD]].size;
        int64_t terms = (int64_t)(parts.count - PL_FACTORS_HEAD) / 2;
        if (2 * terms * (height + size / height) < size && height < 1 << FLT_MANT_DIG) {
            parts.at[PL_FACTORS_HEIGHT] = pl_ir_constant(program, (double)height, 1);
            parts.at[PL_FACTORS_TERMS] = pl_ir_constant(program, (double)terms, 1);
            *gradient = pl_ir_concat(program, parts.at, (int)parts.count);
            stage->factored |= (uint64_t)1 << feed;
        }
    }
    pl_release(&parts);
}

/* The items of a sum all have its gradient, which is then not copied for each. */
static void share_item_gradient(pl_stage *stage, size_t feed)
{
    pl_program *program = &stage->program;
    const pl_op *op = &program->ops.at[pl_behind_reshapes(program, stage->feed_gradients.at[feed])];
    pl_count items = pl_count_of(&program->counts, &(pl_dim){pl_free_size(0)}, 1);
    if (op->code == PL_OP_SPREAD && op->input_count == 1 && op->axes.a == PL_ONE && op->axes.b == items) {
        stage->feed_gradients.at[feed] = pl_input(program, op, 0);
        stage->same_for_items |= (uint64_t)1 << feed;
    }
}

static void add_backward(pl_stage *stage, const pl_kernel_options *options)
{
    bool *differentiable = pl_new(bool, stage->feeds.count);
    for (size_t i = 0; i < stage->feeds.count; i++)
        differentiable[i] = stage->feeds.at[i].stage >= 0 || options->differentiable[stage->feeds.at[i].index];
    pl_differentiate(stage, differentiable, options->rules);
    pl_share_equals(&stage->program, stage->first_backward, &stage->feed_gradients);
    for (size_t i = 0; i < PL_MIN(stage->feeds.count, 64); i++)
        if (stage->feed_gradients.at[i] != PL_NO_REF && stage->listed)
            share_item_gradient(stage, i);
        else if (stage->feed_gradients.at[i] != PL_NO_REF && options->factors)
            factor_gradient(stage, i);
    pl_each(gradient, &stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            *gradient = with_address(stage, *gradient);
    pl_ints roots = pl_stage_roots(stage);
    pl_fuse(&stage->program, roots.at, roots.count, stage->first_backward);
    pl_release(&roots);
    free(differentiable);
}

static void complete_program(pl_stage *stage, const pl_kernel_options *options)
{
    pl_program *program = &stage->program;
    stage->listed = program->arguments.count && pl_is_listed(&program->ops.at[program->arguments.at[0]]);
    if (!options->stores_axes)
        pl_find_softmaxes(program);
    pl_fuse(program, program->results.at, program->results.count, 0);
    pl_each(result, &program->results)
        *result = with_address(stage, *result);
    stage->first_backward = (pl_ref)program->ops.count;
    pl_fill(&stage->feed_gradients, stage->feeds.count, 0xff);
    if (options->backward)
        add_backward(stage, options);
    if (options->stores_axes)
        return;
    /* What the backward pass reads has no say in the forward one, whose bits must be the same without it. */
    pl_ints roots = pl_stage_roots(stage);
    pl_fuse_rows(program, &roots, stage->first_backward, (pl_ref)program->ops.count);
    pl_fuse_rows(program, &program->results, 0, stage->first_backward);
    pl_release(&roots);
}

/* From the last stage to the first, as a result is kept only if a later stage's backward pass reads it. */
static void lay_out_stages(pl_kernel *kernel, bool stores_axes)
{
    pl_area **areas = pl_new(pl_area *, kernel->count);
    for (size_t s = 0; s < kernel->count; s++) {
        size_t results = kernel->at[s].program.results.count;
        areas[s] = pl_new(pl_area, results);
        for (size_t i = 0; i < results; i++)
            areas[s][i] = s + 1 == kernel->count ? PL_AREA_KEPT : PL_AREA_HANDED;
    }
    for (size_t s = kernel->count; s--;) {
        pl_stage *stage = &kernel->at[s];
        bool *kept = pl_new(bool, stage->feeds.count);
        pl_lay_out(stage, areas[s], stores_axes, kept);
        for (size_t i = 0; i < stage->feeds.count; i++)
            if (kept[i] && stage->feeds.at[i].stage >= 0)
                areas[stage->feeds.at[i].stage][stage->feeds.at[i].index] = PL_AREA_KEPT;
        free(kept);
        free(areas[s]);
    }
    free((void *)areas);
}

void pl_kernel_build(pl_kernel *kernel, const pl_program *program, const pl_kernel_options *options)
{
    pl_program with_products;
    *kernel = (pl_kernel){0};
    pl_find_products(&with_products, program);
    pl_share_equals(&with_products, 0, &with_products.results);
    pl_split_stages(kernel, &with_products);
    pl_program_free(&with_products);
    pl_each(stage, kernel)
        complete_program(stage, options);
    lay_out_stages(kernel, options->stores_axes);
}

static void free_pass(pl_pass *pass)
{
    pl_release(&pass->ops);
    pl_release(&pass->phases);
    pl_release(&pass->counted_costs);
}

void pl_kernel_free(pl_kernel *kernel)
{
    pl_each(stage, kernel) {
        pl_program_free(&stage->program);
        pl_release(&stage->feeds);
        pl_release(&stage->feed_gradients);
        pl_release(&stage->sinks);
        free_pass(&stage->forward);
        free_pass(&stage->backward);
        pl_release(&stage->places);
        pl_release(&stage->serves);
        pl_release(&stage->constants);
        pl_release(&stage->buffers);
        pl_release(&stage->tile_shares);
        pl_release(&stage->free_parts);
        pl_release(&stage->free_part_of);
    }
    pl_release(kernel);
}
