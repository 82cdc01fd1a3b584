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

static bool check_places(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad)
{
    ivec wrong = {0};
    EACH_VECTOR(end - first, ({
                    vec place = load_part(job->y + first + i, n);
                    wrong |=
                        (lane_numbers() < n) & ~((place >= 0) & (place < (float)job->b) & (m_floor(place) == place));
                }));
    for (int64_t i = first; any_lane(wrong) && i < end; i++)
        if (pl_run_named(job->y[i], job->b) < 0) {
            *bad = (pl_bad_value){.number = job->y[i], .limit = job->b};
            return false;
        }
    return true;
}

INLINE void fetch_ahead(const pl_axis_job *job, const float *table, int64_t row)
{
    float place = job->y[row];
    if (place >= 0 && place < (float)job->b)
        fetch(table + (int64_t)place * job->c, job->c);
}

INLINE void gather_rows(const pl_axis_job *job, const float *table, int64_t first, int64_t end, const int64_t c)
{
    bool distant = job->b * c > CACHED_FLOATS;
    const float *places = job->y;
    float *out = job->out;
    for (int64_t row = first; row < end; row++) {
        if (distant && row + AHEAD < job->places_known)
            fetch_ahead(job, table, row + AHEAD);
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

INLINE void scatter_rows(const pl_axis_job *job, float *table, int64_t first, int64_t end, const int64_t c)
{
    bool distant = job->b * c > CACHED_FLOATS, sums = job->op->index == PL_SUM;
    tally *groups = is_tallied(job) ? ((scatter_state *)job->scratch)->groups : NULL;
    const float *places = job->y, *x = job->x;
    for (int64_t row = first; row < end; row++) {
        if (distant && row + AHEAD < job->places_known)
            fetch_ahead(job, table, row + AHEAD);
        int32_t place = (int32_t)places[row];
        float *to = table + place * c;
        const float *from = x + row * c;
        if (sums)
            add(to, from, c);
        else if (!groups[place].rows)
            copy(to, from, c);
        else
            EACH_VECTOR(c, store_part(to + i, larger(load_part(to + i, n), load_part(from + i, n)), n));
        if (groups && !(++groups[place].rows % PL_SCATTER_BLOCK) && sums)
            set_aside(job, &groups[place], to);
    }
}

/* Narrow rows would spend their time on the loop over their floats. */
#define WITH_WIDTH(function, c, ...)       \
    ((c) == 1   ? function(__VA_ARGS__, 1) \
     : (c) == 4 ? function(__VA_ARGS__, 4) \
     : (c) == 8 ? function(__VA_ARGS__, 8) \
                : function(__VA_ARGS__, c))

bool ISA(pl_move_rows)(const pl_axis_job *job, int64_t first, int64_t end, pl_bad_value *bad)
{
    if (!check_places(job, first, end, bad))
        return false;
    for (int64_t row = first, stop; row < end; row = stop) {
        int64_t a = job->a == 1 ? 0 : row / job->d, table = a * job->b * job->c;
        stop = PL_MIN(end, (a + 1) * job->d);
        if (job->op->code == PL_OP_GATHER)
            WITH_WIDTH(gather_rows, job->c, job, job->x + table, row, stop);
        else
            WITH_WIDTH(scatter_rows, job->c, job, job->out + table, row, stop);
    }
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
