/* Cuts a stage's passes into phases, and gives each value the shortest-lived place that will do. */
#include "model/ir/passes.h"

typedef struct {
    int32_t phase; /* counted through both passes */
    pl_area area;
    pl_ref host; /* the concatenation that this value is written into, or PL_NO_REF */
    int64_t offset;
    pl_ref last_use;
} value;

typedef struct {
    pl_stage *stage;
    const pl_program *program;
    int32_t *uses;
    value *values;
    bool *feeds_kept;
} layout;

static bool is_wide(const pl_op *op)
{
    return op->code == PL_OP_PRODUCT || op->code == PL_OP_PLUGIN || op->code == PL_OP_UNPLUG;
}

static bool is_sink(const pl_op *op)
{
    return op->code == PL_OP_SINK || op->code == PL_OP_SINK_OUTER;
}

/* A lookup writes nothing, but checks its key. */
static bool runs(const pl_op *op)
{
    return !pl_is_view(op) && !is_sink(op) && op->code != PL_OP_ARGUMENT && op->code != PL_OP_CONSTANT &&
           op->code != PL_OP_PARAM;
}

static bool owns_memory(const layout *l, pl_ref ref)
{
    const pl_op *op = &l->program->ops.at[ref];
    return l->uses[ref] && runs(op) && !pl_is_lookup(l->program, op) && l->values[ref].host == PL_NO_REF;
}

static int64_t cost_of(const pl_program *program, const pl_op *op)
{
    enum { FOR_A_ROW = 256, FOR_A_FLOAT = 8 };
    if (op->code == PL_OP_PRODUCT)
        return op->size * op->weight.inputs;
    if (op->code == PL_OP_MATMUL)
        return 4 * op->size * op->matmul.k;
    int64_t read = op->input_count && op->code != PL_OP_PICK ? pl_input_size(program, op, 0) : 0;
    return FOR_A_ROW + FOR_A_FLOAT * PL_MAX(op->size, read);
}

/* A matrix that many rows may share is read once for several, so its product wants more rows than a tile has. */
static bool wants_many_rows(const pl_program *program, const pl_op *op)
{
    enum { WORTH_SHARING = 1024 };
    if (is_wide(op) || op->code != PL_OP_MATMUL)
        return is_wide(op);
    const pl_op *matrix = &program->ops.at[pl_behind_views(program, pl_input(program, op, 1))];
    return op->matmul.m == 1 && op->matmul.k * op->matmul.n >= WORTH_SHARING &&
           (matrix->code == PL_OP_ARGUMENT || pl_is_lookup(program, matrix));
}

static void cut_phases(const layout *l, pl_pass *pass, pl_ref first, pl_ref end, size_t phases_before)
{
    pass->by_rows = true;
    bool closed = true; /* the last phase takes nothing more */
    for (pl_ref ref = first; ref < end; ref++) {
        const pl_op *op = &l->program->ops.at[ref];
        if (!l->uses[ref] || !runs(op))
            continue;
        bool alone = wants_many_rows(l->program, op);
        if (closed || alone || pl_last(&pass->phases).block != op->block)
            pl_push(&pass->phases,
                    (pl_phase){.block = op->block, .first = (int32_t)pass->ops.count, .wide = is_wide(op)});
        closed = alone;
        pl_push(&pass->ops, ref);
        pl_last(&pass->phases).count++;
        pl_last(&pass->phases).cost += cost_of(l->program, op);
        pass->cost += cost_of(l->program, op);
        pass->weights += op->code == PL_OP_PRODUCT ? op->weight.inputs * op->weight.outputs : 0;
        pass->by_rows &= !op->block && op->code != PL_OP_MERGE && (!is_wide(op) || op->code == PL_OP_PRODUCT);
        l->values[ref].phase = (int32_t)(phases_before + pass->phases.count);
        l->values[ref].area = alone ? PL_AREA_PASSING : PL_AREA_TILE;
    }
}

/* The value whose memory must be there for `ref` to be read: behind views, and for a lookup its key. */
static pl_ref storage_of(const pl_program *program, pl_ref ref)
{
    for (;;) {
        const pl_op *op = &program->ops.at[ref];
        if (!pl_is_view(op) && !pl_is_lookup(program, op))
            return ref;
        ref = pl_input(program, op, !pl_is_view(op));
    }
}

/* Notes that `user` reads `ref`, which must live at least as long as `area` says. */
static void require(const layout *l, pl_ref ref, pl_ref user, pl_area area)
{
    ref = storage_of(l->program, ref);
    const pl_op *op = &l->program->ops.at[ref];
    value *v = &l->values[ref];
    if (ref < l->stage->first_backward && user >= l->stage->first_backward)
        area = PL_AREA_KEPT;
    if (op->code == PL_OP_ARGUMENT && area == PL_AREA_KEPT)
        l->feeds_kept[op->index] = true;
    if (op->code == PL_OP_ARGUMENT && area == PL_AREA_GRADIENT)
        l->stage->holds_seeds = true;
    if (v->phase != l->values[user].phase)
        area = PL_MAX(area, PL_AREA_PASSING);
    v->area = PL_MAX(v->area, area);
    v->last_use = PL_MAX(v->last_use, user);
}

static void find_lifetimes(const layout *l, const pl_area *result_areas)
{
    const pl_program *program = l->program;
    for (pl_ref ref = 0; ref < (pl_ref)program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        if (!l->uses[ref] || pl_is_view(op))
            continue;
        pl_area area = is_sink(op) ? PL_AREA_GRADIENT : PL_AREA_TILE;
        for (int i = 0; i < op->input_count; i++)
            require(l, pl_input(program, op, i), ref, area);
        if (op->code == PL_OP_MERGE) /* so that a profile can count the rows that took each branch */
            require(l, pl_input(program, op, 0), ref, PL_AREA_PASSING);
        for (int32_t block = op->block; block; block = program->blocks.at[block].parent)
            require(l, program->blocks.at[block].condition, ref, PL_MAX(area, PL_AREA_PASSING));
    }
    for (size_t i = 0; i < program->results.count; i++)
        require(l, program->results.at[i], program->results.at[i], result_areas[i]);
    pl_each(gradient, &l->stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            require(l, *gradient, *gradient, PL_AREA_GRADIENT);
}

static pl_ref outermost_host(const layout *l, pl_ref ref)
{
    while (l->values[ref].host != PL_NO_REF)
        ref = l->values[ref].host;
    return ref;
}

/* Lets the parts of a concatenation be computed where they belong, so that nothing is left to copy. */
static void host_parts(const layout *l, pl_ref concat)
{
    const pl_op *op = &l->program->ops.at[concat];
    value *whole = &l->values[outermost_host(l, concat)];
    int64_t offset = 0;
    for (int i = 0; i < op->input_count; i++) {
        pl_ref ref = pl_input(l->program, op, i);
        const pl_op *part = &l->program->ops.at[ref];
        value *v = &l->values[ref];
        bool same_pass = (ref < l->stage->first_backward) == (concat < l->stage->first_backward);
        if (owns_memory(l, ref) && same_pass && part->block == op->block &&
            v->area <= PL_MAX(whole->area, PL_AREA_PASSING)) {
            v->host = concat;
            v->offset = offset;
            whole->area = PL_MAX(whole->area, v->area);
            whole->last_use = PL_MAX(whole->last_use, v->last_use);
        }
        offset += part->size;
    }
}

static pl_place new_place(pl_stage *stage, pl_area area, int64_t size)
{
    pl_place place = {.area = area, .start = stage->width[area], .stride = pl_row_stride(size)};
    stage->width[area] += place.stride;
    return place;
}

/* Wide values come first in their areas, so that narrow ones cannot push them off alignment. */
static void place_stored(const layout *l, bool wide)
{
    for (pl_ref ref = 0; ref < (pl_ref)l->program->ops.count; ref++) {
        int64_t size = l->program->ops.at[ref].size;
        if (owns_memory(l, ref) && l->values[ref].area != PL_AREA_TILE && (size >= PL_ALIGNMENT) == wide)
            l->stage->places.at[ref] = new_place(l->stage, l->values[ref].area, size);
    }
}

/* A tile's values take over the places of dead ones, so that more rows fit in the first-level cache. */
static void place_tile(const layout *l, bool wide)
{
    enum { MOST_SEARCHED = 64 };
    pl_place *places = l->stage->places.at;
    pl_ints tenants = {0};
    for (pl_ref ref = 0; ref < (pl_ref)l->program->ops.count; ref++) {
        pl_ref owner = outermost_host(l, ref);
        int64_t size = l->program->ops.at[owner].size;
        if (!owns_memory(l, owner) || l->values[owner].area != PL_AREA_TILE || places[owner].area == PL_AREA_TILE ||
            (size >= PL_ALIGNMENT) != wide)
            continue;
        size_t i = tenants.count > MOST_SEARCHED ? tenants.count - MOST_SEARCHED : 0;
        while (i < tenants.count &&
               (l->values[tenants.at[i]].last_use >= ref || places[tenants.at[i]].stride != pl_row_stride(size)))
            i++;
        places[owner] = i < tenants.count ? places[tenants.at[i]] : new_place(l->stage, PL_AREA_TILE, size);
        if (i == tenants.count)
            pl_extend(&tenants, 1);
        tenants.at[i] = owner;
    }
    pl_release(&tenants);
}

static pl_place place_constant(pl_stage *stage, const pl_op *op)
{
    pl_place place = {.area = PL_AREA_CONSTANT, .offset = (int64_t)stage->constants.count};
    float *floats = pl_extend(&stage->constants, (size_t)op->size);
    for (int64_t i = 0; i < op->size; i++)
        floats[i] = op->number;
    return place;
}

static void place_the_rest(const layout *l)
{
    const pl_program *program = l->program;
    pl_place *places = l->stage->places.at;
    for (size_t ref = program->ops.count; ref--;)
        if (l->values[ref].host != PL_NO_REF) {
            places[ref] = places[l->values[ref].host];
            places[ref].offset += l->values[ref].offset;
        }
    for (size_t ref = 0; ref < program->ops.count; ref++) {
        const pl_op *op = &program->ops.at[ref];
        if (op->code == PL_OP_ARGUMENT || op->code == PL_OP_PARAM) {
            pl_area area = op->code == PL_OP_PARAM ? PL_AREA_PARAM : PL_AREA_ARGUMENT;
            places[ref] = (pl_place){.area = area, .index = op->index, .offset = op->offset};
        } else if (op->code == PL_OP_CONSTANT && l->uses[ref]) {
            places[ref] = place_constant(l->stage, op);
        } else if (pl_is_view(op)) {
            places[ref] = places[pl_input(program, op, 0)];
            places[ref].offset += op->offset;
        } else if (pl_is_lookup(program, op)) {
            const pl_op *table = &program->ops.at[pl_input(program, op, 0)];
            places[ref] = (pl_place){.area = PL_AREA_LOOKUP,
                                     .index = table->index,
                                     .stride = op->size,
                                     .offset = table->offset,
                                     .key = pl_input(program, op, 1),
                                     .runs = (int32_t)(table->size / PL_MAX(op->size, 1))};
        }
    }
}

static void find_what_is_served(pl_stage *stage)
{
    const pl_program *program = &stage->program;
    pl_fill(&stage->serves, program->ops.count, 0);
    uint64_t *serves = stage->serves.at;
    for (size_t i = 0; i < stage->feed_gradients.count; i++)
        if (stage->feed_gradients.at[i] != PL_NO_REF)
            serves[stage->feed_gradients.at[i]] |= pl_serves_feed(i);
    for (size_t i = 0; i < stage->sinks.count; i++)
        serves[stage->sinks.at[i]] |= pl_serves_sink(i);
    for (pl_ref ref = (pl_ref)program->ops.count; ref-- > stage->first_backward;) {
        const pl_op *op = &program->ops.at[ref];
        for (int i = 0; i < op->input_count; i++)
            serves[pl_input(program, op, i)] |= serves[ref];
        for (int32_t block = op->block; block && serves[ref]; block = program->blocks.at[block].parent)
            serves[program->blocks.at[block].condition] |= serves[ref];
    }
}

void pl_lay_out(pl_stage *stage, const pl_area *result_areas, bool *feeds_kept)
{
    const pl_program *program = &stage->program;
    pl_ref count = (pl_ref)program->ops.count;
    pl_ints roots = pl_stage_roots(stage);
    layout l = {stage, program, pl_count_uses(program, roots.at, roots.count, NULL, false),
                pl_new(value, (size_t)count), feeds_kept};
    for (pl_ref ref = 0; ref < count; ref++)
        l.values[ref].host = PL_NO_REF;
    cut_phases(&l, &stage->forward, 0, stage->first_backward, 0);
    cut_phases(&l, &stage->backward, stage->first_backward, count, stage->forward.phases.count);
    find_lifetimes(&l, result_areas);
    for (pl_ref ref = count; ref--;)
        if (l.uses[ref] && program->ops.at[ref].code == PL_OP_CONCAT)
            host_parts(&l, ref);
    pl_fill(&stage->places, (size_t)count, 0);
    for (int wide = 1; wide >= 0; wide--) {
        place_stored(&l, wide);
        place_tile(&l, wide);
    }
    place_the_rest(&l);
    find_what_is_served(stage);
    free(l.values);
    free(l.uses);
    pl_release(&roots);
}
