/* Joining, exchanging messages and leaving. */
#include "run/ranks/ranks.h"

#include "base/pool.h"
#include "run/ranks/mpi.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

typedef struct {
    char host[HOST_NAME_MAX + 1];
    cpu_set_t cores;
} place;

/* What starts every exchange. */
typedef struct {
    uint64_t tag;
    size_t bytes; /* of the message that follows */
    int stop;
    bool failed;
} envelope;

/* Every rank's bytes, end to end. All give the same number of them. */
static const void *gather(pl_ranks *ranks, const void *mine, size_t bytes)
{
    if (ranks->count == 1)
        return mine;
    pl_reserve(&ranks->received, bytes * (size_t)ranks->count);
    pl_rescue_allow(ranks->rescue, true);
    pl_mpi_gather(ranks->mpi, mine, bytes, ranks->received.at);
    pl_rescue_allow(ranks->rescue, false);
    return ranks->received.at;
}

/* A launcher may give each rank cores of its own, or the same ones to several. */
static void share_machine(pl_ranks *ranks)
{
    place mine = {0};
    gethostname(mine.host, HOST_NAME_MAX);
    sched_getaffinity(0, sizeof mine.cores, &mine.cores);
    const place *places = gather(ranks, &mine, sizeof mine);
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
    int rank, count;
    if (!(ranks->mpi = pl_mpi_open(&rank, &count, err)))
        return false;
    ranks->rank = rank;
    ranks->count = count;
    share_machine(ranks);
    return true;
}

void pl_ranks_leave(pl_ranks *ranks)
{
    if (ranks->mpi)
        ranks->mpi->finish();
    pl_release(&ranks->messages);
    pl_release(&ranks->sent);
    pl_release(&ranks->received);
    pl_release(&ranks->order);
    pl_release(&ranks->scratch);
    pl_release(&ranks->loads);
    pl_release(&ranks->owners);
    pl_release(&ranks->rows);
    pl_table_free(&ranks->share);
}

static bool learn_failure(pl_ranks *ranks, int rank, pl_error *err)
{
    const pl_error *errors = gather(ranks, err, sizeof *err);
    ranks->failed = true;
    *err = errors[rank];
    return rank ? pl_fail_in(err, "rank %d", rank) : false;
}

void pl_ranks_poll(pl_ranks *ranks)
{
    if (ranks->count == 1 && ranks->request && !ranks->stop)
        ranks->stop = *ranks->request;
}

/* Leaves the length of each rank's message in `messages`. */
static bool exchange_envelopes(pl_ranks *ranks, envelope mine, pl_error *err)
{
    if (ranks->failed)
        return false;
    mine.stop = ranks->request ? *ranks->request : 0;
    const envelope *all = gather(ranks, &mine, sizeof mine);
    for (int rank = 0; rank < ranks->count; rank++)
        if (all[rank].failed)
            return learn_failure(ranks, rank, err);
    ranks->messages.count = 0;
    for (int rank = 0; rank < ranks->count; rank++) {
        ranks->failed = all[rank].tag != all[0].tag;
        if (ranks->failed)
            return pl_fail(err, "ranks 0 and %d do not have the same checkpoint, traces and options", rank);
        ranks->stop = PL_MAX(ranks->stop, all[rank].stop);
        pl_push(&ranks->messages, (pl_str){NULL, all[rank].bytes});
    }
    return true;
}

bool pl_ranks_exchange(pl_ranks *ranks, uint64_t tag, const void *message, size_t bytes, pl_error *err)
{
    if (!exchange_envelopes(ranks, (envelope){.tag = tag, .bytes = bytes}, err))
        return false;
    size_t stride = 0;
    pl_each(theirs, &ranks->messages)
        stride = PL_MAX(stride, PL_ROUND_UP(theirs->length, sizeof(double)));
    const char *all = message;
    if (ranks->count > 1 && stride) {
        pl_fill(&ranks->sent, stride, 0);
        if (bytes)
            memcpy(ranks->sent.at, message, bytes);
        all = gather(ranks, ranks->sent.at, stride);
    }
    for (size_t rank = 0; stride && rank < ranks->messages.count; rank++)
        ranks->messages.at[rank].at = all + rank * stride;
    return true;
}

bool pl_ranks_agree(pl_ranks *ranks, bool ok, pl_error *err)
{
    return exchange_envelopes(ranks, (envelope){.failed = !ok}, err);
}
