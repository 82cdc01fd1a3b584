/* Gives each of a stage's values the shortest-lived place that will do. */
#include "model/ir/axes.h"
#include "model/ir/passes.h"

typedef struct {
    int32_t phase; /* counted through both passes */
    pl_area area;
    pl_ref host; /* the concatenation that this value is written into, or PL_NO_REF */
    int64_t offset;
    int32_t made, last_use; /* counted through the operations of both passes */
    int32_t last_phase;
    bool recomputed;
} value;

/* Where a value is read. */
typedef struct {
    int32_t phase, time;
    bool backward;
} reader;

typedef struct {
    pl_stage *stage;
    const pl_program *program;
    int32_t *uses;
    value *values;
    bool *feeds_kept;
    pl_ints order; /* the operations of both passes */
} layout;

static bool owns_memory(const layout *l, pl_ref ref)
{
    const pl_op *op = &l->program->ops.at[ref];
    return l->uses[ref] && pl_op_runs(op) && !pl_is_lookup(l->program, op) && l->values[ref].host == PL_NO_REF;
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

/* Notes that `ref` is read, and must live at least as long as `area` says. */
static void require(const layout *l, pl_ref ref, reader user, pl_area area)
{
    ref = storage_of(l->program, ref);
    const pl_op *op = &l->program->ops.at[ref];
    value *v = &l->values[ref];
    if (v->phase != user.phase)
        area = ref < l->stage->first_backward && user.backward ? PL_AREA_KEPT : PL_MAX(area, PL_AREA_PASSING);
    if (op->code == PL_OP_ARGUMENT && area == PL_AREA_KEPT)
        l->feeds_kept[op->index] = true;
    if (op->code == PL_OP_ARGUMENT && area == PL_AREA_GRADIENT)
        l->stage->holds_seeds = true;
    v->area = PL_MAX(v->area, area);
    v->last_use = PL_MAX(v->last_use, user.time);
    v->last_phase = PL_MAX(v->last_phase, user.phase);
}

static void require_inputs(const layout *l, const pl_op *op, reader user, pl_area area)
{
    const pl_program *program = l->program;
    for (int i = 0; i < op->input_count; i++)
        require(l, pl_input(program, op, i), user, area);
    if (op->code == PL_OP_MERGE) /* so that a profile can count the rows that took each branch */
        require(l, pl_input(program, op, 0), user, PL_AREA_PASSING);
    for (int32_t block = op->block; block; block = program->blocks.at[block].parent)
        require(l, program->blocks.at[block].condition, user, PL_MAX(area, PL_AREA_PASSING));
}

static void follow_pass(layout *l, const pl_pass *pass, reader *user)
{
    pl_each(phase, &pass->phases) {
        user->phase++;
        for (int32_t i = phase->first; i < phase->first + phase->count; i++, user->time++) {
            const pl_op *op = &l->program->ops.at[pass->ops.at[i]];
            value *v = &l->values[pass->ops.at[i]];
            require_inputs(l, op, *user, PL_AREA_TILE);
            v->recomputed = v->phase;
            v->phase = user->phase;
            v->made = user->time;
            v->area = phase->alone || (op->rows && !phase->pieces) ? PL_AREA_PASSING : PL_AREA_TILE;
            pl_push(&l->order, pass->ops.at[i]);
        }
    }
}

static void find_lifetimes(layout *l, const pl_area *result_areas)
{
    const pl_program *program = l->program;
    reader user = {0};
    follow_pass(l, &l->stage->forward, &user);
    user.phase++;
    for (size_t i = 0; i < program->results.count; i++)
        require(l, program->results.at[i], user, result_areas[i]);
    user.backward = true;
    follow_pass(l, &l->stage->backward, &user);
    user.phase++;
    pl_each(sink, &l->stage->sinks)
        require_inputs(l, &program->ops.at[*sink], user, PL_AREA_GRADIENT);
    pl_each(gradient, &l->stage->feed_gradients)
        if (*gradient != PL_NO_REF)
            require(l, *gradient, user, PL_AREA_GRADIENT);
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
        if (owns_memory(l, ref) && same_pass && part->block == op->block && !op->rows &&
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
        if (owns_memory(l, ref) && !l->program->ops.at[ref].rows && l->values[ref].area != PL_AREA_TILE &&
            (size >= PL_ALIGNMENT) == wide)
            l->stage->places.at[ref] = new_place(l->stage, l->values[ref].area, size);
    }
}

/* A tile's values take over the places of dead ones, so that more rows fit in the first-level cache. */
static void place_tile(const layout *l, bool wide)
{
    enum { MOST_SEARCHED = 64 };
    pl_place *places = l->stage->places.at;
    pl_ints tenants = {0};
    pl_each(ref, &l->order) {
        pl_ref owner = outermost_host(l, *ref);
        int64_t size = l->program->ops.at[owner].size;
        if (!owns_memory(l, owner) || l->values[owner].area != PL_AREA_TILE || places[owner].area == PL_AREA_TILE ||
            l->program->ops.at[owner].rows || (size >= PL_ALIGNMENT) != wide)
            continue;
        size_t i = tenants.count > MOST_SEARCHED ? tenants.count - MOST_SEARCHED : 0;
        while (i < tenants.count && (l->values[tenants.at[i]].last_use >= l->values[*ref].made ||
                                     places[tenants.at[i]].stride != pl_row_stride(size)))
            i++;
        places[owner] = i < tenants.count ? places[tenants.at[i]] : new_place(l->stage, PL_AREA_TILE, size);
        if (i == tenants.count)
            pl_extend(&tenants, 1);
        tenants.at[i] = owner;
    }
    pl_release(&tenants);
}

/* Within a phase, and for passing values from phase to phase, a buffer is used again once its value is dead. */
static bool can_take_over(const value *v, const value *old)
{
    if (v->area == PL_AREA_TILE)
        return !v->recomputed && !old->recomputed && old->phase == v->phase && old->last_use < v->made;
    return v->area == PL_AREA_PASSING && old->last_phase < v->phase;
}

static void place_rows(const layout *l)
{
    pl_stage *stage = l->stage;
    pl_ints tenants = {0}; /* by buffer */
    pl_each(ref, &l->order) {
        const pl_op *op = &l->program->ops.at[*ref];
        const value *v = &l->values[*ref];
        if (!op->rows || !owns_memory(l, *ref) || stage->places.at[*ref].area)
            continue;
        pl_buffer wanted = {v->area, pl_ir_floats(&stage->program, *ref)};
        size_t i = 0;
        while (i < tenants.count &&
               (stage->buffers.at[i].area != wanted.area || stage->buffers.at[i].floats != wanted.floats ||
                !can_take_over(v, &l->values[tenants.at[i]])))
            i++;
        if (i == tenants.count) {
            pl_push(&stage->buffers, wanted);
            pl_extend(&tenants, 1);
        }
        tenants.at[i] = *ref;
        stage->places.at[*ref] = (pl_place){.area = v->area, .index = (int32_t)i, .stride = op->size};
    }
    pl_release(&tenants);
}

static void share_tile(pl_stage *stage, const pl_pass *pass, pl_phase *phase)
{
    phase->first_share = (int32_t)stage->tile_shares.count;
    for (int32_t i = phase->first; i < phase->first + phase->count; i++) {
        const pl_place *place = &stage->places.at[pass->ops.at[i]];
        bool wanted = place->area == PL_AREA_TILE && stage->program.ops.at[pass->ops.at[i]].rows;
        for (int32_t k = 0; k < phase->share_count; k++)
            wanted &= stage->tile_shares.at[phase->first_share + k].buffer != place->index;
        if (!wanted)
            continue;
        pl_count floats = pl_count_over(&stage->program.counts, stage->buffers.at[place->index].floats, phase->pieces);
        pl_push(&stage->tile_shares, (pl_tile_share){place->index, floats});
        phase->share_count++;
    }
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
            places[ref] =
                (pl_place){.area = area, .index = op->index, .stride = op->rows ? op->size : 0, .offset = op->offset};
        } else if (op->code == PL_OP_CONSTANT && l->uses[ref]) {
            places[ref] = place_constant(l->stage, op);
        } else if (pl_is_view(op)) {
            places[ref] = places[pl_input(program, op, 0)];
            places[ref].offset += op->offset;
            places[ref].stride = op->code == PL_OP_RESHAPE ? op->size : places[ref].stride;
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
    for (pl_ref ref = (pl_ref)program->ops.count; ref--;) {
        const pl_op *op = &program->ops.at[ref];
        for (int i = 0; i < op->input_count; i++)
            serves[pl_input(program, op, i)] |= serves[ref];
        for (int32_t block = op->block; block && serves[ref]; block = program->blocks.at[block].parent)
            serves[program->blocks.at[block].condition] |= serves[ref];
    }
}

/* Most counts differ only in their constants, so the engine evaluates few. */
static void find_free_parts(pl_stage *stage)
{
    pl_count_table *counts = &stage->program.counts;
    for (pl_count count = 0; count < (pl_count)counts->count; count++) {
        pl_product_of_lengths lengths = counts->at[count];
        pl_count part = pl_count_of(counts, lengths.free, lengths.degree);
        size_t place = 0;
        while (place < stage->free_parts.count && stage->free_parts.at[place] != part)
            place++;
        if (lengths.degree && place == stage->free_parts.count)
            pl_push(&stage->free_parts, part);
        pl_push(&stage->free_part_of, lengths.degree ? (int32_t)place : -1);
    }
}

void pl_lay_out(pl_stage *stage, const pl_area *result_areas, bool stores_axes, bool *feeds_kept)
{
    const pl_program *program = &stage->program;
    pl_ref count = (pl_ref)program->ops.count;
    pl_ints roots = pl_stage_roots(stage);
    layout l = {
        stage,      program, pl_count_uses(program, roots.at, roots.count, NULL, false), pl_new(value, (size_t)count),
        feeds_kept, {0}};
    for (pl_ref ref = 0; ref < count; ref++)
        l.values[ref].host = PL_NO_REF;
    pl_cut_phases(stage, l.uses, stores_axes);
    pl_estimate_costs(&stage->program, &stage->forward);
    pl_estimate_costs(&stage->program, &stage->backward);
    find_lifetimes(&l, result_areas);
    for (pl_ref ref = count; ref--;)
        if (l.uses[ref] && program->ops.at[ref].code == PL_OP_CONCAT)
            host_parts(&l, ref);
    pl_fill(&stage->places, (size_t)count, 0);
    for (int wide = 1; wide >= 0; wide--) {
        place_stored(&l, wide);
        place_tile(&l, wide);
    }
    place_rows(&l);
    place_the_rest(&l);
    pl_each(phase, &stage->forward.phases)
        share_tile(stage, &stage->forward, phase);
    pl_each(phase, &stage->backward.phases)
        share_tile(stage, &stage->backward, phase);
    find_free_parts(stage);
    find_what_is_served(stage);
    pl_release(&l.order);
    free(l.values);
    free(l.uses);
    pl_release(&roots);
}
