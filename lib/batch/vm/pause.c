/* Where a def needs what only a run can tell: computed values, vocabularies, and truncation. */
#include "batch/vm/walker.h"

#include <math.h>

bool pl_walk_vocab(pl_walker *w, pl_value vocab_or_entry, const pl_names **entries)
{
    *entries = w->tracer->model->vocabs.at[vocab_or_entry.length].entries;
    return *entries || pl_walk_stop(w, PL_WALK_UNKNOWN);
}

bool pl_walk_entry_text(pl_walker *w, int32_t vocab, double number, pl_value *string)
{
    const pl_names *entries;
    if (!pl_walk_vocab(w, (pl_value){.length = (uint32_t)vocab}, &entries))
        return false;
    if (!(number >= 0 && number < (double)entries->names.count && number == floor(number)))
        return pl_walk_fail(w, "the vocabulary %s has %zu entries, and none is number %.15g",
                            w->tracer->model->vocabs.at[vocab].name, entries->names.count, number);
    *string = pl_string(entries->names.at[(size_t)number]);
    return true;
}

static bool read_tensor(pl_walker *w, pl_value value, const char *purpose, double *number)
{
    pl_value tensor;
    if (!pl_walk_force(w, value, &tensor))
        return false;
    const pl_value *known = pl_walk_recall(w, tensor);
    if (known) {
        *number = known->number;
        return true;
    }
    const pl_slot *slot = &w->graph->slots.at[pl_as_tensor(tensor).slot];
    if (!pl_walk_check_scalar(w, tensor, purpose))
        return false;
    if (slot->source == PL_SLOT_WHOLE)
        *number = slot->data;
    else if (slot->source == PL_SLOT_DATA)
        *number = w->graph->numbers.at[slot->data];
    else if (slot->source == PL_SLOT_ZERO)
        *number = 0;
    else if (w->options.mode != PL_WALK_RUN)
        return pl_walk_stop(w, PL_WALK_UNKNOWN);
    else {
        w->reading = tensor;
        w->awaited.count = 0;
        pl_push(&w->awaited, pl_as_tensor(tensor).slot);
        return pl_walk_stop(w, PL_WALK_READ);
    }
    return true;
}

bool pl_walk_number(pl_walker *w, pl_value value, const char *purpose, double *number)
{
    const pl_names *entries;
    if (pl_is_number(value)) {
        *number = value.number;
        return true;
    }
    if (!pl_is_numeric(value))
        return pl_walk_fail(w, "%s must be a number, not %s", purpose, pl_kind_name(value));
    if (pl_is_tensor(value))
        return read_tensor(w, value, purpose, number);
    if (!pl_walk_vocab(w, value, &entries))
        return false;
    if (value.kind == PL_ENTRY)
        return read_tensor(w, value, purpose, number);
    *number = (double)entries->names.count;
    return true;
}

bool pl_walk_whole(pl_walker *w, pl_value value, const char *purpose, int64_t *whole)
{
    double number;
    if (!pl_walk_number(w, value, purpose, &number))
        return false;
    if (!(fabs(number) <= 0x1p53))
        return pl_walk_fail(w, "%s must be a whole number of at most 2^53, not %.15g", purpose, number);
    *whole = (int64_t)number;
    return (double)*whole == number || pl_walk_fail(w, "%s must be a whole number, not %.15g", purpose, number);
}

static bool is_zero(const pl_walker *w, pl_value tensor)
{
    return w->graph->slots.at[pl_as_tensor(tensor).slot].source == PL_SLOT_ZERO;
}

/* Makes `*value` a copy whose tensors can be replaced, and lists those. Zeros need no waiting for. */
static bool carry(pl_walker *w, pl_value *value)
{
    w->carried.count = w->awaited.count = 0;
    pl_walk_begin(w, value);
    for (pl_value *part; (part = pl_walk_next(w));) {
        if (pl_has_parts(*part)) {
            if (!pl_walk_afford(w, (double)part->length * sizeof *part))
                return false;
            *part = pl_walk_duplicate(&w->values, *part);
            pl_walk_enter(w, *part);
        } else if (pl_is_tensor(*part)) {
            if (!pl_walk_force(w, *part, part))
                return false;
            pl_push(&w->carried, (pl_carried){part, is_zero(w, *part)});
            if (!is_zero(w, *part))
                pl_push(&w->awaited, pl_as_tensor(*part).slot);
        }
    }
    return true;
}

bool pl_walk_truncate(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    if (w->options.mode == PL_WALK_AHEAD)
        return pl_walk_stop(w, PL_WALK_UNKNOWN);
    w->returned = count == 1 ? args[0] : (pl_value){.kind = PL_TUPLE, .length = (uint32_t)count, .items = args};
    if (w->options.mode == PL_WALK_RUN)
        return carry(w, &w->returned) && pl_walk_stop(w, PL_WALK_TRUNCATE);
    *out = count == 1 ? args[0] : pl_walk_duplicate(&w->values, w->returned);
    return true;
}

const int32_t *pl_walker_awaited(const pl_walker *w, size_t *count)
{
    *count = w->awaited.count;
    return w->awaited.at;
}

static void finish_truncation(pl_walker *w, const float *values)
{
    pl_walk_new_era(w);
    pl_each(carried, &w->carried) {
        int32_t type = pl_as_tensor(*carried->tensor).type;
        if (carried->is_zero) {
            *carried->tensor = pl_walk_zero(w, type);
        } else {
            *carried->tensor = pl_walk_tensor(w, pl_graph_data(w->graph, w->example, type, values, NULL));
            values += w->tracer->registry->types.at[type]->size;
        }
    }
    w->registers.at[w->base + (size_t)w->at->result] = w->returned;
    w->at++;
    pl_walk_sweep(w);
}

void pl_walker_resume(pl_walker *w, const float *values)
{
    if (w->stop == PL_WALK_READ)
        pl_walk_remember(w, w->reading, pl_number(values[0]));
    else
        finish_truncation(w, values);
}
