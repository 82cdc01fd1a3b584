/* Properties of plans for seeded random graphs, against plain and slow restatements of each definition. */
#include "base/hash.h"
#include "batch/schedule/planner.h"
#include "check.h"

enum { KINDS = 100, NO_CALL = -1 };

static pl_error err;
static pl_planner planner;
static pl_graph *const graph = &planner.graph;
static pl_plan *const plan = &planner.plan;
static int32_t recipes[KINDS];
static uint64_t draws;

static int32_t draw(int32_t below)
{
    return (int32_t)(pl_random(1, draws++) % (uint64_t)below);
}

static void set_up(void)
{
    pl_source source = {0};
    const char *text = "cell f(k: const, a: [], b: []) { return a * b + k }\ndef main(x) { loss f(0, x, x) }\n";
    REQUIRE(pl_source_from_text(&source, "test.pleat", text, &err) && pl_planner_open(&planner, &source, &err), err);
    pl_source_free(&source);
    int32_t operand = pl_recipe_operand(planner.registry, PL_FLOAT_TYPE);
    for (int kind = 0; kind < KINDS; kind++) {
        int32_t parts[] = {pl_recipe_number(planner.registry, kind), operand, operand};
        recipes[kind] = pl_recipe_make(planner.registry, PL_FORM_CELL, 0, parts, 3, (pl_span){0}, &err);
        REQUIRE(recipes[kind] >= 0, err);
    }
}

static void start_graph(void)
{
    pl_graph_clear(graph);
    pl_graph_example_add(graph, 0, pl_str_of("test"), 1);
    pl_graph_zero(graph, PL_FLOAT_TYPE);
}

/* Call n's result is slot n + 1, so NO_CALL stands for the zero in slot 0. */
static int32_t call(int32_t kind, int32_t a, int32_t b)
{
    return pl_graph_call(graph, 0, recipes[kind], (int32_t[]){a + 1, b + 1}, 2, &err) - 1;
}

static int32_t source_of(size_t number, int operand)
{
    return graph->operands.at[graph->calls.at[number].first_operand + operand] - 1;
}

static void random_graph(int32_t calls, int32_t kinds, int32_t reach)
{
    start_graph();
    for (int32_t i = 0; i < calls; i++) {
        int32_t kind = draw(kinds);
        int32_t a = i - 1 - draw(reach);
        int32_t b = draw(2) ? NO_CALL : i - 1 - draw(reach);
        call(kind, PL_MAX(a, NO_CALL), PL_MAX(b, NO_CALL));
    }
}

/* Checks the plan, and returns its number of steps. */
static int64_t steps_of(pl_policy policy, int32_t first_call)
{
    pl_schedule(plan, graph, first_call, policy);
    int32_t *step_of = pl_new(int32_t, graph->calls.count); /* from 1, and 0 for those that have run */
    bool valid = plan->order.count == graph->calls.count - (size_t)first_call;
    for (int32_t step = 0; step < (int32_t)pl_plan_steps(plan); step++) {
        const int32_t *first = plan->order.at + plan->starts.at[step];
        const int32_t *end = plan->order.at + plan->starts.at[step + 1];
        valid &= first < end;
        for (const int32_t *at = first; at < end; at++) {
            valid &= *at >= first_call && !step_of[*at] && (at == first || at[-1] < *at);
            valid &= graph->calls.at[*at].recipe == graph->calls.at[*first].recipe;
            for (int operand = 0; operand < 2; operand++) {
                int32_t source = source_of((size_t)*at, operand);
                valid &= source < first_call || (step_of[source] && step_of[source] <= step);
            }
            step_of[*at] = step + 1;
        }
    }
    CHECK_MESSAGE(valid, "%s gives a wrong plan after %zu draws", pl_policy_name(policy), (size_t)draws);
    free(step_of);
    return (int64_t)pl_plan_steps(plan);
}

/* Fills `counts` with the most calls of `recipe`, or of any if it is negative, on a path that ends at each call. */
static int32_t most_on_a_path(int32_t recipe, int32_t *counts)
{
    int32_t most = 0;
    for (size_t i = 0; i < graph->calls.count; i++) {
        int32_t a = source_of(i, 0) < 0 ? 0 : counts[source_of(i, 0)];
        int32_t b = source_of(i, 1) < 0 ? 0 : counts[source_of(i, 1)];
        counts[i] = PL_MAX(a, b) + (recipe < 0 || graph->calls.at[i].recipe == recipe);
        most = PL_MAX(most, counts[i]);
    }
    return most;
}

static int64_t distinct_depths_and_recipes(int32_t *depths)
{
    most_on_a_path(-1, depths);
    int64_t distinct = 0;
    for (size_t i = 0; i < graph->calls.count; i++) {
        size_t k = 0;
        while (depths[k] != depths[i] || graph->calls.at[k].recipe != graph->calls.at[i].recipe)
            k++;
        distinct += k == i;
    }
    return distinct;
}

static void test_random_graphs(void)
{
    enum { MOST_CALLS = 400 };
    int32_t counts[MOST_CALLS];
    for (int round = 0; round < 800; round++) {
        int32_t calls = draw(MOST_CALLS);
        int32_t kinds = 1 + draw(round % 10 ? 6 : KINDS);
        random_graph(calls, kinds, 1 + draw(60));
        int64_t *shares = pl_new(int64_t, planner.registry->recipes.count);
        int64_t bound = pl_steps_lower_bound(graph, shares);
        int64_t expected = 0;
        for (int kind = 0; kind < kinds; kind++) {
            CHECK(shares[recipes[kind]] == most_on_a_path(recipes[kind], counts));
            expected += shares[recipes[kind]];
        }
        free(shares);
        int64_t steps = steps_of(PL_POLICY_DEFAULT, 0);
        int64_t by_depth = steps_of(PL_POLICY_DEPTH, 0);
        CHECK(bound == expected && bound <= steps);
        CHECK(steps <= by_depth && steps <= steps_of(PL_POLICY_AGENDA, 0));
        CHECK(by_depth == distinct_depths_and_recipes(counts));
        CHECK(steps_of(PL_POLICY_NONE, 0) == calls);
        for (int policy = 0; policy < PL_POLICY_COUNT; policy++)
            steps_of((pl_policy)policy, draw(calls + 1));
    }
}

/* Adds a tree of leaves (0) and joins (1), each with a class (2) and a loss (3). Returns its height in joins. */
static int32_t random_tree(int32_t leaves)
{
    int32_t roots[32];
    int32_t heights[32];
    int32_t open = 0;
    while (leaves || open > 1) {
        if (open > 1 && (!leaves || draw(2))) {
            open--;
            roots[open - 1] = call(1, roots[open - 1], roots[open]);
            heights[open - 1] = 1 + PL_MAX(heights[open - 1], heights[open]);
        } else {
            roots[open] = call(0, NO_CALL, NO_CALL);
            heights[open++] = 0;
            leaves--;
        }
        call(3, call(2, roots[open - 1], NO_CALL), NO_CALL);
    }
    return open ? heights[0] : 0;
}

static void test_trees_take_a_step_for_each_level(void)
{
    for (int round = 0; round < 100; round++) {
        start_graph();
        int32_t tallest = 0;
        for (int trees = 1 + draw(20); trees--;) {
            int32_t height = random_tree(1 + draw(32));
            tallest = PL_MAX(tallest, height);
        }
        CHECK(steps_of(PL_POLICY_DEFAULT, 0) == tallest + 3);
        CHECK(pl_steps_lower_bound(graph, NULL) == tallest + 3);
    }
}

/* Chains whose links are `kinds` calls in a cycle, with an output at every link. */
static void test_chains(int32_t kinds, int32_t longest)
{
    start_graph();
    for (int chain = 0; chain < 3; chain++) {
        int32_t state = NO_CALL;
        for (int32_t links = chain == 1 ? longest : draw(longest); links--;) {
            for (int32_t kind = 0; kind < kinds; kind++)
                state = call(kind, state, NO_CALL);
            call(kinds, state, NO_CALL);
        }
    }
    CHECK(steps_of(PL_POLICY_DEFAULT, 0) == kinds * longest + 1);
    CHECK(pl_steps_lower_bound(graph, NULL) == kinds * longest + 1);
    CHECK(steps_of(PL_POLICY_DEPTH, 0) == (kinds + 1) * longest);
}

/* Two kinds that form a cycle only at the very end, after chains that show none. */
static void test_late_cycle(void)
{
    start_graph();
    int32_t last = NO_CALL;
    for (int chain = 0; chain < 3000; chain++)
        last = call(1, call(0, NO_CALL, NO_CALL), NO_CALL);
    call(0, last, NO_CALL);
    CHECK(steps_of(PL_POLICY_DEFAULT, 0) == 3);
}

static void test_recipe_numbers_do_not_matter(void)
{
    for (int policy = 0; policy < PL_POLICY_COUNT; policy++) {
        random_graph(300, 5, 20);
        pl_plan other = {0};
        pl_schedule(&other, graph, 0, (pl_policy)policy);
        pl_each(each, &graph->calls) {
            int kind = 0;
            while (recipes[kind] != each->recipe)
                kind++;
            each->recipe = recipes[KINDS - 1 - kind];
        }
        pl_schedule(plan, graph, 0, (pl_policy)policy);
        CHECK(!memcmp(plan->order.at, other.order.at, 300 * sizeof(int32_t)));
        pl_plan_free(&other);
    }
}

static void test_stored_steps(void)
{
    start_graph();
    call(1, call(0, NO_CALL, NO_CALL), NO_CALL);
    call(0, NO_CALL, NO_CALL);
    CHECK(pl_plan_from_steps(plan, graph, (int32_t[]){0, 1, 0}, 3, &err));
    CHECK(pl_plan_steps(plan) == 2 && !memcmp(plan->order.at, (int32_t[]){0, 2, 1}, 3 * sizeof(int32_t)));
    int32_t noted[3];
    pl_plan_note_steps(plan, 10, noted);
    CHECK(noted[0] == 10 && noted[1] == 11 && noted[2] == 10);

    CHECK(pl_plan_from_steps(plan, graph, (int32_t[]){0, 1, 1}, 3, &err) && pl_plan_steps(plan) == 3);

    const int32_t wrong[][3] = {{1, 0, 1}, {0, 0, 1}, {0, 2, 0}, {0, 1, -1}, {0, INT32_MAX, 0}};
    for (size_t i = 0; i < PL_COUNT(wrong); i++) {
        CHECK(!pl_plan_from_steps(plan, graph, wrong[i], 3, &err));
        CHECK_CONTAINS(err.text, "the plan is damaged");
    }
    CHECK(!pl_plan_from_steps(plan, graph, wrong[0], 2, &err));
}

int main(void)
{
    set_up();
    test_random_graphs();
    test_trees_take_a_step_for_each_level();
    test_chains(1, 100000);
    test_chains(3, 30000);
    test_chains(KINDS - 1, 10);
    test_late_cycle();
    test_recipe_numbers_do_not_matter();
    test_stored_steps();
    pl_planner_close(&planner);
    return check_status();
}
