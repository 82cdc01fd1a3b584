#include "engine/cuda/overlap.h"

enum { MOST_ROWS = 2048, MOST_WRITES = 2 };

typedef struct {
    const pl_work *work;
    bool backward;
    pl_extent written;
} query;

bool pl_overlap_suits(const pl_launch *launch)
{
    return !launch->size_count && launch->rows <= MOST_ROWS;
}

pl_extent pl_sums_extent(const pl_work *work, const pl_launch *launch)
{
    if (!launch->sum_count)
        return (pl_extent){0};
    const pl_sum *first = &work->sums[launch->first_sum], *last = first + launch->sum_count - 1;
    return (pl_extent){first->to, last->to + last->size};
}

static pl_extent area_of(const pl_launch *launch, pl_area area)
{
    return (pl_extent){launch->base[area], launch->base[area] + launch->stage->width[area] * launch->rows};
}

static pl_extent written_by(const query *q, const pl_launch *launch, int which)
{
    if (q->backward)
        return which ? pl_sums_extent(q->work, launch) : area_of(launch, PL_AREA_GRADIENT);
    return area_of(launch, which ? PL_AREA_HANDED : PL_AREA_KEPT);
}

static bool meets(const query *q, int64_t start, int64_t size)
{
    return start < q->written.end && q->written.start < start + size;
}

/* For the values at a list of addresses, by row. Going backward, only the active rows have any. */
static bool rows_meet(const query *q, const pl_launch *launch, size_t list, pl_ref value)
{
    const int64_t *addresses = q->work->index + list, *active = q->work->index + launch->active;
    int64_t size = launch->stage->program.ops.at[value].size;
    for (int32_t i = q->backward ? launch->active_count : launch->rows; i--;)
        if (meets(q, addresses[q->backward ? active[i] : i], size))
            return true;
    return false;
}

static bool sums_meet(const query *q, const pl_launch *launch)
{
    for (size_t i = launch->first_sum; i < launch->first_sum + launch->sum_count; i++) {
        const pl_sum *sum = &q->work->sums[i];
        for (int64_t n = sum->first + sum->count; n-- > sum->first;)
            if (meets(q, q->work->index[n], sum->size))
                return true;
    }
    return false;
}

/* The backward pass never writes over the values that it needs from the forward pass. */
static bool touches(const query *q, const pl_launch *launch)
{
    const pl_program *program = &launch->stage->program;
    const int32_t *values = q->backward ? program->results.at : program->arguments.at;
    size_t count = q->backward ? program->results.count : launch->stage->feeds.count;
    size_t list = q->backward ? launch->seeds : launch->arguments;
    for (int which = 0; which < MOST_WRITES; which++) {
        pl_extent own = written_by(q, launch, which);
        if (own.start < own.end && meets(q, own.start, own.end - own.start))
            return true;
    }
    for (size_t i = 0; i < count; i++, list += (size_t)launch->rows)
        if (rows_meet(q, launch, list, values[i]))
            return true;
    return q->backward && sums_meet(q, launch);
}

static bool disturbs(query q, const pl_launch *writer, const pl_launch *other)
{
    for (int which = 0; which < MOST_WRITES; which++) {
        q.written = written_by(&q, writer, which);
        if (q.written.start < q.written.end && touches(&q, other))
            return true;
    }
    return false;
}

bool pl_overlap_add(pl_overlap *run, const pl_work *work, const pl_launch *launch, bool backward)
{
    query q = {.work = work, .backward = backward};
    bool suits = pl_overlap_suits(launch), joins = suits && run->count && run->count < PL_MOST_AT_ONCE;
    for (int i = run->count; joins && i--;)
        joins = !disturbs(q, run->launches[i], launch) && !disturbs(q, launch, run->launches[i]);
    if (!joins)
        run->count = 0;
    if (suits)
        run->launches[run->count++] = launch;
    return joins;
}
