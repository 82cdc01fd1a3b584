/* Gathering rows by a list of places, and its transpose. */
#include "engine/cpu/isa/runs.h"

enum { AHEAD = 16, CACHED_FLOATS = 64 << 10 }; /* rows are fetched this far ahead, from a table larger than that */

/* A scatter's scratch memory has a tally for each group, and then the totals of the long ones. */
typedef struct {
    int32_t rows;
    int32_t total; /* from 1, or 0 if it has none */
} tally;

typedef struct {
    int64_t totals_used;
    tally groups[];
} scatter_state;

static double *totals_of(const pl_axis_job *job)
{
    return (double *)(((scatter_state *)job->scratch)->groups + job->b);
}

static bool is_tallied(const pl_axis_job *job)
{
    return job->op->index == PL_MAXIMUM || (job->a == 1 && job->d > PL_SCATTER_BLOCK);
}

static bool check_places(const float *places, int64_t count, int64_t limit, pl_bad_value *bad)
{
    ivec wrong = {0};
    EACH_VECTOR(count, ({
                    vec place = load_part(places + i, n),
                        within = at_most(at_least(m_all(0), place), m_all((float)(limit - 1)));
                    wrong |= __builtin_convertvector(__builtin_convertvector(within, ivec), vec) != place;
                }));
    for (int64_t i = 0; (any_lane(wrong) || !limit) && i < count; i++)
        if (pl_run_named(places[i], limit) < 0) {
            *bad = (pl_bad_value){.number = places[i], .limit = limit};
            return false;
        }
    return true;
}

/* The place has not been checked yet. */
INLINE void fetch_row(const float *table, float place, int64_t rows, int64_t c)
{
    if (place >= 0 && place < (float)rows)
        fetch(table + (int64_t)place * c, c);
}

INLINE void gather_rows(const pl_axis_job *job, const float *table, int64_t first, int64_t end, const int64_t c)
{
    int64_t rows = job->b, fetched = rows * c > CACHED_FLOATS ? job->places_known - AHEAD : 0;
    const float *places = job->in[1];
    float *out = job->out;
    for (int64_t row = first; row < end; row++) {
        if (row < fetched)
            fetch_row(table, places[row + AHEAD], rows, c);
        copy(out + row * c, table + (int32_t)places[row] * c, c);
    }
}

/* Moves a group's running sum to its total in double precision. */
static void set_aside(const pl_axis_job *job, tally *group, float *sum)
{
    scatter_state *state = job->scratch;
    if (!group->total) {
        memset(totals_of(job) + state->totals_used * job->c, 0, (size_t)job->c * sizeof(double));
        group->total = (int32_t)++state->totals_used;
    }
    double *total = totals_of(job) + (group->total - 1) * job->c;
    for (int64_t i = 0; i < job->c; i++)
        total[i] += sum[i];
    fill(sum, 0, job->c);
}

typedef enum { ADD, ADD_GATHERED, ADD_SCALED, KEEP_LARGER } combination;

INLINE void add_scaled(float *to, const float *from, const float *scales, int64_t c, int64_t part)
{
    for (const float *end = from + c; from < end; from += part, to += part, scales++) {
        vec scale = m_all(*scales);
        EACH_VECTOR_UNROLLED(part, store_part(to + i, m_fma(scale, load_part(from + i, n), load_part(to + i, n)), n));
    }
}

INLINE void scatter_rows(const pl_axis_job *given, float *table, int64_t first, int64_t end, const combination how,
                         const int64_t part, const int64_t c)
{
    const pl_axis_job job = *given; /* a copy, which no store can change */
    const bool gathers = how == ADD_GATHERED || how == ADD_SCALED;
    int64_t fetched = PL_MAX(job.b, job.table) * c > CACHED_FLOATS ? job.places_known - AHEAD : 0;
    int64_t parts = how == ADD_SCALED ? c / part : 0;
    tally *groups = how == KEEP_LARGER || is_tallied(given) ? ((scatter_state *)job.scratch)->groups : NULL;
    for (int64_t row = first; row < end; row++) {
        if (row < fetched)
            fetch_row(table, job.in[1][row + AHEAD], job.b, c);
        if (row < fetched && gathers)
            fetch_row(job.in[0], job.in[2][row + AHEAD], job.table, c);
        int32_t place = (int32_t)job.in[1][row];
        float *to = table + place * c;
        const float *from = job.in[0] + (gathers ? (int32_t)job.in[2][row] : row) * c;
        if (how == ADD_SCALED) {
            add_scaled(to, from, job.in[3] + row * parts, c, part);
        } else if (how != KEEP_LARGER) {
            add(to, from, c);
        } else {
            const float *so_far = groups[place].rows++ ? to : from;
            EACH_VECTOR(c, store_part(to + i, larger(load_part(so_far + i, n), load_part(from + i, n)), n));
        }
        if (how != KEEP_LARGER && groups && !(++groups[place].rows & (PL_SCATTER_BLOCK - 1)))
            set_aside(given, &groups[place], to);
    }
}

/* Short runs would spend their time on the loop over their floats, so the usual lengths are unrolled. */
#define WITH_LENGTH(length, call)                                                                             \
    switch (length) {                                                                                         \
        UNROLLED(1, call)                                                                                     \
        UNROLLED(4, call) UNROLLED(8, call) UNROLLED(16, call) UNROLLED(32, call) UNROLLED(64, call) default: \
        {                                                                                                     \
            const int64_t known = length;                                                                     \
            call;                                                                                             \
        }                                                                                                     \
    }
#define UNROLLED(length, call)        \
    case length: {                    \
        const int64_t known = length; \
        call;                         \
        break;                        \
    }

static void move_rows(const pl_axis_job *job, int64_t table, int64_t first, int64_t end)
{
    const pl_op *op = job->op;
    float *out = job->out + (op->code == PL_OP_GATHER ? 0 : table);
    if (op->code == PL_OP_GATHER)
        WITH_LENGTH(job->c, gather_rows(job, job->in[0] + table, first, end, known))
    else if (op->index == PL_MAXIMUM)
        WITH_LENGTH(job->c, scatter_rows(job, out, first, end, KEEP_LARGER, 0, known))
    else if (op->input_count == 2)
        WITH_LENGTH(job->c, scatter_rows(job, out, first, end, ADD, 0, known))
    else if (op->input_count == 3)
        WITH_LENGTH(job->c, scatter_rows(job, out, first, end, ADD_GATHERED, 0, known))
    else
        WITH_LENGTH(op->axes.step, scatter_rows(job, out, first, end, ADD_SCALED, known, job->c))
}

bool ISA(pl_move_rows)(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad)
{
    if (job->op->input_count > 2 && !check_places(job->in[2] + first, end - first, job->table, bad)) {
        bad->gathered = true;
        return false;
    }
    if (!check_places(job->in[1] + first, end - first, job->b, bad))
        return false;
    for (int64_t row = first, a = first ? first / job->d : 0; row < end; row = ++a * job->d)
        move_rows(job, a * job->b * job->c, row, PL_MIN(end, (a + 1) * job->d));
    return true;
}

void ISA(pl_start_scatter)(const pl_axis_job *job)
{
    if (is_tallied(job))
        memset(job->scratch, 0, sizeof(scatter_state) + (size_t)job->b * sizeof(tally));
}

void ISA(pl_finish_scatter)(const pl_axis_job *job)
{
    const scatter_state *state = job->scratch;
    for (int64_t group = 0; is_tallied(job) && state->totals_used && group < job->b; group++) {
        int64_t total = state->groups[group].total;
        float *sum = job->out + group * job->c;
        for (int64_t i = 0; total && i < job->c; i++)
            sum[i] = (float)(totals_of(job)[(total - 1) * job->c + i] + sum[i]);
    }
}
