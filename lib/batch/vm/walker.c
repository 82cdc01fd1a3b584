/* A walker's life, its limits and its errors. */
#include "batch/vm/walker.h"

enum { STEPS_BETWEEN_AUDITS = 1024 };

const char *pl_kind_name(pl_value value)
{
    static const char *const names[] = {
        [PL_NULL] = "null",       [PL_BOOL] = "a boolean",     [PL_NUMBER] = "a number",
        [PL_STRING] = "a string", [PL_LIST] = "a list",        [PL_TUPLE] = "a tuple",
        [PL_RECORD] = "a record", [PL_TENSOR] = "a tensor",    [PL_WEIGHT] = "a tensor",
        [PL_LAZY] = "a tensor",   [PL_VOCAB] = "a vocabulary", [PL_ENTRY] = "a vocabulary's entry",
        [PL_SLICE] = "a slice",
    };
    return names[value.kind];
}

pl_walker *pl_walker_new(pl_tracer *tracer)
{
    pl_walker *w = pl_new(pl_walker, 1);
    w->tracer = tracer;
    return w;
}

void pl_walker_free(pl_walker *w)
{
    if (!w)
        return;
    pl_each(region, &w->regions)
        free(region->at);
    void *arrays[] = {w->registers.at, w->frames.at,  w->gathered.at,  w->awaited.at, w->carried.at,  w->regions.at,
                      w->memos.at,     w->strings.at, w->arguments.at, w->parts.at,   w->operands.at, w->floats.at,
                      w->origins.at,   w->cursors.at, w->runs.at,      w->text.at};
    for (size_t i = 0; i < PL_COUNT(arrays); i++)
        free(arrays[i]);
    pl_arena_free(&w->values);
    pl_arena_free(&w->spare);
    pl_arena_free(&w->lasting);
    pl_names_free(&w->memo_keys);
    free(w);
}

void pl_walk_new_era(pl_walker *w)
{
    w->era = ++w->tracer->eras;
    w->graph_bytes = w->memos.count = w->strings.count = 0;
    pl_names_clear(&w->memo_keys);
}

static pl_str bytes_of(const pl_value *value)
{
    return (pl_str){(const char *)value, sizeof *value};
}

pl_value *pl_walk_recall(pl_walker *w, pl_value key)
{
    int32_t number = pl_names_find(&w->memo_keys, bytes_of(&key));
    return number < 0 ? NULL : &w->memos.at[number];
}

void pl_walk_remember(pl_walker *w, pl_value key, pl_value value)
{
    if ((size_t)pl_names_add(&w->memo_keys, bytes_of(&key)) == w->memos.count)
        pl_push(&w->memos, value);
}

bool pl_walk_afford(pl_walker *w, double bytes)
{
    size_t values = w->registers.count + w->gathered.count + 4 * w->memos.count;
    size_t held = w->values.held + w->lasting.held + w->region_bytes + w->graph_bytes + values * sizeof(pl_value);
    return (double)held + bytes <= PL_MOST_GIBIBYTES * 0x1p30 ||
           pl_walk_fail(w, "this example needs more than %d GiB for its values and calls", PL_MOST_GIBIBYTES);
}

bool pl_walk_audit(pl_walker *w)
{
    w->next_audit = w->steps + STEPS_BETWEEN_AUDITS;
    if (w->steps > PL_MOST_STEPS)
        return pl_walk_fail(w, "this example has taken %d steps of loops and calls without ending", PL_MOST_STEPS);
    return pl_walk_afford(w, 0);
}

static void begin(pl_walker *w, int32_t number, pl_value example)
{
    const pl_routine *routine = &w->tracer->routines.at[number];
    w->at = &w->tracer->code.at[routine->entry];
    w->base = w->frames.count = w->gathered.count = w->next_sweep = 0;
    w->rounds = w->steps = w->next_audit = w->pauses = 0;
    w->text_end = w->text_limit = NULL;
    memset(w->places, 0, sizeof w->places);
    pl_arena_reset(&w->values);
    pl_arena_reset(&w->lasting);
    pl_walk_empty_regions(w);
    pl_walk_new_era(w);
    pl_fill(&w->registers, (size_t)routine->registers, 0);
    pl_value *registers = w->registers.at;
    registers[0] = example;
    for (int32_t i = 1; i < routine->variables; i++)
        registers[i].kind = PL_UNSET;
}

void pl_walker_start(pl_walker *w, pl_graph *graph, int32_t example, pl_value value, pl_walk_options options)
{
    w->graph = graph;
    w->example = example;
    w->options = options;
    if (options.mode == PL_WALK_COLLECT) {
        w->options.training = true;
        w->options.epoch = 0;
    }
    pl_walk_number_inputs(w, &value);
    begin(w, w->tracer->main, value);
}

pl_walk_status pl_walker_advance(pl_walker *w, pl_error *err)
{
    pl_walk_status status = pl_walk_run(w, err);
    bool paused = status == PL_WALK_READ || status == PL_WALK_TRUNCATE;
    if (paused && w->options.max_pauses && ++w->pauses > w->options.max_pauses) {
        pl_error_set(err, "this example has paused %lld times without ending; if it needs more, raise --max-pauses",
                     (long long)w->options.max_pauses);
        status = PL_WALK_FAILED;
    }
    if (status == PL_WALK_FAILED) {
        if (!w->located)
            pl_source_locate(&w->tracer->model->source, w->at->node->at, err);
        pl_graph_blame(w->graph, w->example, err);
    }
    return status;
}

bool pl_walker_evaluate(pl_walker *w, int32_t expression, pl_value example, bool *truth, pl_error *err)
{
    pl_graph unused = {.registry = w->tracer->registry};
    w->graph = &unused;
    w->example = pl_graph_example_add(&unused, 0, pl_str_of(""), 0);
    w->options = (pl_walk_options){.mode = PL_WALK_AHEAD};
    begin(w, expression, example);
    bool ok = pl_walk_run(w, err) == PL_WALK_DONE && pl_walk_truth(w, w->returned, truth);
    if (!ok && w->stop != PL_WALK_FAILED)
        pl_error_set(err, "the expression needs a value that is known only when the model runs");
    else if (!ok && !w->located)
        pl_source_locate(&w->tracer->model->source, w->at->node->at, err);
    pl_graph_free(&unused);
    w->graph = NULL;
    return ok;
}
