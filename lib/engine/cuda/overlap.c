#include "engine/cuda/overlap.h"

enum { MOST_ROWS = 192 };

bool pl_overlap_suits(const pl_launch *launch)
{
    return launch->stage && launch->rows <= MOST_ROWS;
}

/* The values at a list of addresses, by row. Going backward, only the active rows have any. */
static void add_rows(pl_overlap *run, const pl_work *work, const pl_launch *launch, bool backward, size_t list,
                     pl_ref value)
{
    int32_t count = backward ? launch->active_count : launch->rows;
    int64_t size = launch->stage->program.ops.at[value].size;
    pl_extent *reads = pl_extend(&run->reads, (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        int64_t address = work->index[list + (size_t)(backward ? work->index[launch->active + (size_t)i] : i)];
        reads[i] = (pl_extent){address, address + size};
    }
}

static pl_extent area_of(const pl_launch *launch, pl_area area)
{
    return (pl_extent){launch->base[area], launch->base[area] + launch->stage->width[area] * launch->rows};
}

static void add_write(pl_overlap *run, pl_extent extent)
{
    if (extent.start < extent.end)
        pl_push(&run->writes, extent);
}

pl_extent pl_sums_extent(const pl_work *work, const pl_launch *launch)
{
    pl_extent all = {INT64_MAX, 0};
    for (size_t i = launch->first_sum; i < launch->first_sum + launch->sum_count; i++)
        all = (pl_extent){PL_MIN(all.start, work->sums[i].to), PL_MAX(all.end, work->sums[i].to + work->sums[i].size)};
    return all;
}

static void add_sums(pl_overlap *run, const pl_work *work, const pl_launch *launch)
{
    for (size_t i = launch->first_sum; i < launch->first_sum + launch->sum_count; i++) {
        const pl_sum *sum = &work->sums[i];
        for (int64_t n = sum->first; n < sum->first + sum->count; n++)
            pl_push(&run->reads, (pl_extent){work->index[n], work->index[n] + sum->size});
    }
    add_write(run, pl_sums_extent(work, launch));
}

static void add_accesses(pl_overlap *run, const pl_work *work, const pl_launch *launch, bool backward)
{
    const pl_program *program = &launch->stage->program;
    size_t rows = (size_t)launch->rows;
    for (size_t i = 0; i < launch->stage->feeds.count; i++)
        add_rows(run, work, launch, backward, launch->arguments + i * rows, program->arguments.at[i]);
    if (!backward) {
        add_write(run, area_of(launch, PL_AREA_HANDED));
        add_write(run, area_of(launch, PL_AREA_KEPT));
        return;
    }
    for (size_t i = 0; i < program->results.count; i++)
        add_rows(run, work, launch, backward, launch->seeds + i * rows, program->results.at[i]);
    pl_push(&run->reads, area_of(launch, PL_AREA_KEPT));
    add_write(run, area_of(launch, PL_AREA_GRADIENT));
    add_sums(run, work, launch);
}

static bool meet(const pl_extent *writes, size_t write_count, const pl_extent *others, size_t other_count)
{
    bool met = false;
    for (size_t w = 0; !met && w < write_count; w++)
        for (size_t i = 0; i < other_count; i++)
            met |= (others[i].start < writes[w].end) & (writes[w].start < others[i].end);
    return met;
}

bool pl_overlap_add(pl_overlap *run, const pl_work *work, const pl_launch *launch, bool backward)
{
    if (!pl_overlap_suits(launch)) {
        run->count = 0;
        return false;
    }
    pl_reserve(&run->reads, 1);
    pl_reserve(&run->writes, 1);
    size_t reads = run->reads.count, writes = run->writes.count;
    add_accesses(run, work, launch, backward);
    size_t new_reads = run->reads.count - reads, new_writes = run->writes.count - writes;
    if (run->count && run->count < PL_MOST_AT_ONCE && !meet(run->writes.at, writes, run->reads.at + reads, new_reads) &&
        !meet(run->writes.at + writes, new_writes, run->writes.at, writes) &&
        !meet(run->writes.at + writes, new_writes, run->reads.at, reads)) {
        run->count++;
        return true;
    }
    memmove(run->reads.at, run->reads.at + reads, new_reads * sizeof(pl_extent));
    memmove(run->writes.at, run->writes.at + writes, new_writes * sizeof(pl_extent));
    run->reads.count = new_reads;
    run->writes.count = new_writes;
    run->count = 1;
    return false;
}

void pl_overlap_free(pl_overlap *run)
{
    pl_release(&run->reads);
    pl_release(&run->writes);
}
