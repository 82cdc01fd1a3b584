/* Joining, meeting and leaving. */
#include "run/ranks/ranks.h"

#include "run/ranks/mpi.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

typedef struct {
    char host[HOST_NAME_MAX + 1];
    cpu_set_t cores;
} place;

typedef struct {
    pl_vote vote;
    int stop;
    bool failed;
} ballot;

const void *pl_ranks_gather(pl_ranks *ranks, const void *mine, size_t bytes)
{
    if (ranks->count == 1)
        return mine;
    pl_reserve(&ranks->gathered, bytes * (size_t)ranks->count);
    pl_rescue_allow(ranks->rescue, true);
    pl_mpi_gather(ranks->mpi, mine, bytes, ranks->gathered.at);
    pl_rescue_allow(ranks->rescue, false);
    return ranks->gathered.at;
}

/* A launcher may give each rank cores of its own, or the same ones to several. */
static void share_machine(pl_ranks *ranks)
{
    place mine = {0};
    gethostname(mine.host, HOST_NAME_MAX);
    sched_getaffinity(0, sizeof mine.cores, &mine.cores);
    const place *places = pl_ranks_gather(ranks, &mine, sizeof mine);
    int neighbours = 1, rivals = 1;
    for (int rank = 0; rank < ranks->count; rank++) {
        if (rank == ranks->rank || strcmp(places[rank].host, mine.host) != 0)
            continue;
        cpu_set_t common;
        CPU_AND(&common, &mine.cores, &places[rank].cores);
        neighbours++;
        rivals += CPU_COUNT(&common) > 0;
        ranks->local_rank += rank < ranks->rank;
    }
    int threads = PL_MIN(CPU_COUNT(&mine.cores) / rivals, pl_thread_quota() / neighbours);
    ranks->threads = PL_MAX(threads, 1);
}

bool pl_ranks_join(pl_ranks *ranks, pl_error *err)
{
    if (pl_mpi_launched() == 1)
        return true;
    if (!(ranks->mpi = pl_mpi_open(&ranks->rank, err)))
        return false;
    ranks->count = pl_mpi_launched();
    share_machine(ranks);
    return true;
}

void pl_ranks_leave(pl_ranks *ranks)
{
    if (ranks->mpi)
        pl_mpi_close(ranks->mpi);
    pl_release(&ranks->gathered);
    pl_release(&ranks->order);
    pl_release(&ranks->scratch);
    pl_release(&ranks->loads);
    pl_release(&ranks->owners);
    pl_release(&ranks->rows);
    pl_table_free(&ranks->share);
}

static bool learn_failure(pl_ranks *ranks, int rank, pl_error *err)
{
    const pl_error *errors = pl_ranks_gather(ranks, err, sizeof *err);
    ranks->failed = true;
    *err = errors[rank];
    return rank ? pl_fail_in(err, "rank %d", rank) : false;
}

static bool meet(pl_ranks *ranks, bool ok, pl_vote *vote, pl_error *err)
{
    if (ranks->failed)
        return false;
    ballot mine = {*vote, *ranks->signal, !ok};
    const ballot *ballots = pl_ranks_gather(ranks, &mine, sizeof mine);
    for (int rank = 0; rank < ranks->count; rank++)
        if (ballots[rank].failed)
            return learn_failure(ranks, rank, err);
    vote->loss = 0;
    for (int rank = 0; rank < ranks->count; rank++) {
        const pl_vote *theirs = &ballots[rank].vote;
        ranks->failed = theirs->topic != ballots[0].vote.topic;
        if (ranks->failed)
            return pl_fail(err, "ranks 0 and %d do not have the same checkpoint, traces and options", rank);
        vote->loss += theirs->loss;
        vote->steps |= theirs->steps;
        vote->more |= theirs->more;
        ranks->stop = PL_MAX(ranks->stop, ballots[rank].stop);
    }
    return true;
}

bool pl_ranks_meet(pl_ranks *ranks, pl_vote *vote, pl_error *err)
{
    return meet(ranks, true, vote, err);
}

bool pl_ranks_agree(pl_ranks *ranks, bool ok, pl_error *err)
{
    return meet(ranks, ok, &(pl_vote){0}, err);
}
