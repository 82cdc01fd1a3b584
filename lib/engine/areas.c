/* Measures the launches' areas, and places them. In the last round nothing more can come to read a value, so a launch
 * takes over the memory of those that have been read, which is still in cache. */
#include "engine/state.h"

enum {
    MOST_TRACKED = 48,       /* so that the search is short; further blocks are simply never reused */
    WORTH_REUSING = 1 << 18, /* floats of results; fewer stay in cache anyway */
};
static const double MOST_FLOATS = 0x1p44; /* no machine holds them, and addresses stay far from overflowing */

static void list_sizes(pl_engine *engine, pl_launch *launch, const pl_launch_info *info)
{
    const pl_stage *stage = launch->stage;
    size_t rows = (size_t)launch->rows, count = (size_t)launch->size_count;
    launch->sizes = pl_claim_index(engine, rows * count);
    launch->totals = pl_claim_index(engine, (rows + 1) * stage->free_parts.count);
    int64_t *sizes = engine->index.at + launch->sizes;
    for (size_t row = 0; row < rows; row++) {
        const pl_task *task = &engine->tasks.at[engine->members.at[info->first_member + row]];
        int64_t own[PL_MAX_FREE_SIZES];
        pl_call_sizes(engine->graph, &engine->graph->calls.at[task->call], own);
        for (size_t i = 0; i < count; i++)
            sizes[row * count + i] = own[i];
    }
    int64_t *total = engine->index.at + launch->totals;
    pl_each(part, &stage->free_parts) {
        const pl_product_of_lengths *lengths = &stage->program.counts.at[*part];
        bool first_size = lengths->degree == 1 && lengths->free[0] == pl_free_size(0);
        *total++ = 0;
        for (size_t row = 0; row < rows; row++, total++) {
            *total = total[-1] + (first_size ? sizes[row * count] : pl_count_evaluate(lengths, sizes + row * count));
            if (*total > INT64_MAX / 2)
                pl_out_of_memory(SIZE_MAX);
        }
    }
}

static double floats_of(const pl_engine *engine, const pl_launch *launch, pl_count count)
{
    int32_t part = launch->stage->free_part_of.at[count];
    pl_count lengths = part < 0 ? PL_ONE : launch->stage->free_parts.at[part];
    return (double)launch->stage->program.counts.at[count].constant *
           (double)pl_count_before(launch, engine->index.at, lengths, launch->rows);
}

void pl_measure_launch(pl_engine *engine, pl_launch *launch, pl_launch_info *info)
{
    const pl_stage *stage = launch->stage;
    size_t rows = (size_t)launch->rows;
    launch->arguments =
        pl_claim_index(engine, (size_t)info->operands + (stage->listed ? stage->feeds.count * rows : 0));
    launch->keys = pl_claim_index(engine, stage->draws ? 2 * rows : 0);
    launch->buffers = pl_claim_index(engine, stage->buffers.count);
    if (launch->size_count)
        list_sizes(engine, launch, info);
    int64_t floats[PL_AREA_COUNT];
    for (int area = 0; area < PL_AREA_COUNT; area++) {
        if ((double)stage->width[area] * launch->rows > MOST_FLOATS)
            pl_out_of_memory(SIZE_MAX);
        floats[area] = PL_ROUND_UP(stage->width[area] * launch->rows, PL_ALIGNMENT);
    }
    for (size_t i = 0; i < stage->buffers.count; i++) {
        double more = floats_of(engine, launch, stage->buffers.at[i].floats);
        if (more > MOST_FLOATS)
            pl_out_of_memory(SIZE_MAX);
        engine->index.at[launch->buffers + i] = pl_claim(&floats[stage->buffers.at[i].area], (int64_t)more);
    }
    info->handed = floats[PL_AREA_HANDED];
    info->kept = floats[PL_AREA_KEPT];
    info->gradient = floats[PL_AREA_GRADIENT];
}

typedef struct {
    int64_t start, end;
    int32_t last_reader;
} block;

typedef struct {
    block live[MOST_TRACKED]; /* by address */
    size_t count;
    int64_t floor, end;
} heap;

static int64_t take_first_gap(heap *h, int32_t launch, int64_t size, int32_t last_reader)
{
    size_t kept = 0;
    for (size_t i = 0; i < h->count; i++)
        if (h->live[i].last_reader >= launch)
            h->live[kept++] = h->live[i];
    h->count = kept;
    if (h->count == MOST_TRACKED) {
        h->count = 0;
        h->floor = h->end;
    }
    size_t place = 0;
    int64_t start = h->floor;
    for (; place < h->count && start + size > h->live[place].start; place++)
        start = h->live[place].end;
    memmove(h->live + place + 1, h->live + place, (h->count++ - place) * sizeof *h->live);
    h->live[place] = (block){start, start + size, last_reader};
    h->end = PL_MAX(h->end, start + size);
    return start;
}

static void use_until(const pl_engine *engine, int32_t value, int32_t launch)
{
    int32_t maker = engine->values.at[value].launch;
    if (maker >= 0)
        engine->infos.at[maker].last_user = PL_MAX(engine->infos.at[maker].last_user, launch);
}

static void find_last_users(const pl_engine *engine)
{
    for (size_t i = engine->first_launch; i < engine->launches.count; i++) {
        pl_launch_info *info = &engine->infos.at[i];
        info->last_user = PL_MAX((int32_t)i, info->last_reader);
        for (int32_t row = 0; row < engine->launches.at[i].rows; row++) {
            const pl_task *task = &engine->tasks.at[engine->members.at[info->first_member + (size_t)row]];
            for (int32_t k = 0; k < task->argument_count; k++)
                use_until(engine, engine->arguments.at[task->first_argument + k], (int32_t)i);
        }
    }
    pl_each(emit, &engine->graph->emits)
        if (emit->kind <= PL_EMIT_TENSOR && (size_t)emit->value < engine->value_of.count)
            use_until(engine, engine->value_of.at[emit->value], INT32_MAX);
    pl_each(slot, &engine->kept_slots)
        use_until(engine, engine->value_of.at[*slot], INT32_MAX);
}

/* What the last round hands from stage to stage lies above `top`, where the backward pass will write over it; after an
 * earlier round, a later one may share it. */
int64_t pl_place_areas(pl_engine *engine, bool last)
{
    double results = 0;
    for (size_t i = engine->first_launch; i < engine->launches.count; i++)
        results += (double)engine->infos.at[i].kept;
    if (results > MOST_FLOATS)
        pl_out_of_memory(SIZE_MAX);
    bool reuses = last && engine->options.emits_only && !engine->options.backward && results > WORTH_REUSING;
    if (reuses)
        find_last_users(engine);
    for (size_t i = engine->first_launch; i < engine->launches.count; i++)
        if (!reuses || engine->infos.at[i].last_user == INT32_MAX)
            engine->launches.at[i].base[PL_AREA_KEPT] = pl_claim(&engine->top, engine->infos.at[i].kept);
    heap h;
    h.count = 0;
    h.floor = h.end = engine->top;
    for (size_t i = engine->first_launch; i < engine->launches.count; i++) {
        const pl_launch_info *info = &engine->infos.at[i];
        int64_t *base = engine->launches.at[i].base;
        if (reuses && info->last_user != INT32_MAX && info->kept)
            base[PL_AREA_KEPT] = take_first_gap(&h, (int32_t)i, PL_ROUND_UP(info->kept, PL_ALIGNMENT), info->last_user);
        if (info->handed)
            base[PL_AREA_HANDED] =
                last ? take_first_gap(&h, (int32_t)i, info->handed, PL_MAX(info->last_reader, (int32_t)i))
                     : pl_claim(&h.end, info->handed);
    }
    if (!last)
        engine->top = h.end;
    return h.end;
}
