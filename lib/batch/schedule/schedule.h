/* Groups a graph's calls into steps. A step holds calls of one recipe, and comes after every step that it reads. */
#ifndef PL_SCHEDULE_H
#define PL_SCHEDULE_H

#include "batch/graph/graph.h"

typedef enum { PL_POLICY_DEFAULT, PL_POLICY_NONE, PL_POLICY_DEPTH, PL_POLICY_AGENDA } pl_policy;
enum { PL_POLICY_COUNT = PL_POLICY_AGENDA + 1 };

bool pl_policy_parse(const char *name, pl_policy *policy, pl_error *err);
const char *pl_policy_name(pl_policy policy);

/* All zeros is an empty plan. It keeps its memory from one use to the next. */
typedef struct {
    pl_ints order;  /* the calls, step after step, ascending within a step */
    pl_ints starts; /* steps + 1 places in `order` */
    struct pl_plan_scratch *scratch;
} pl_plan;

static inline size_t pl_plan_steps(const pl_plan *plan)
{
    return plan->starts.count ? plan->starts.count - 1 : 0;
}

/* Plans the calls from `first_call` on; those before it have run. Takes time in proportion to the calls planned.
 * The plan depends on the calls and their order, but not on how the registry happens to number recipes. */
void pl_schedule(pl_plan *plan, const pl_graph *graph, int32_t first_call, pl_policy policy);
/* The same, but it only gives the step of each call, in the plan's memory, and leaves the plan's own steps alone. */
const int32_t *pl_schedule_steps(pl_plan *plan, const pl_graph *graph, int32_t first_call, pl_policy policy);
/* Plans the listed calls, which ascend. All the others that they read have run. */
void pl_schedule_some(pl_plan *plan, const pl_graph *graph, const pl_ints *calls, pl_policy policy);
/* Sets `step_of[call]` for each of the plan's calls, numbering its steps from `first_step`. */
void pl_plan_note_steps(const pl_plan *plan, int32_t first_step, int32_t *step_of);

/* The step of each call of a batch, or of a run of its examples. */
typedef struct {
    const int32_t *steps;
    size_t count, batch_calls;
} pl_stored_plan;

/* Rebuilds a plan from each call's step number, as stored, and fails unless it is a valid plan. */
bool pl_plan_restore(pl_plan *plan, const pl_graph *graph, const pl_stored_plan *stored, pl_error *err);
/* The same for a whole batch. */
bool pl_plan_from_steps(pl_plan *plan, const pl_graph *graph, const int32_t *steps, size_t count, pl_error *err);
void pl_plan_free(pl_plan *plan);

/* For each recipe, the most calls of it on any one dependency path, summed. `by_recipe` may be NULL; else each
 * recipe's share is added to it. */
int64_t pl_steps_lower_bound(const pl_graph *graph, int64_t *by_recipe);

#endif
