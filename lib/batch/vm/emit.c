/* What leaves a def: outputs, losses, metrics, and strings for vocabularies. */
#include "batch/vm/walker.h"

#include <math.h>

static inline bool add_emit(pl_walker *w, pl_emit_kind kind, int32_t value)
{
    w->graph_bytes += sizeof(pl_emit);
    pl_push(&w->graph->emits, (pl_emit){.example = w->example, .kind = kind, .name = w->at->what, .value = value});
    return true;
}

static const char *scalar_name(pl_emit_kind kind)
{
    return kind == PL_EMIT_LOSS ? "a loss" : "a metric";
}

static bool emit_tensor(pl_walker *w, pl_emit_kind kind, pl_value value)
{
    pl_value tensor;
    if (!pl_walk_force(w, value, &tensor))
        return false;
    return (kind == PL_EMIT_TENSOR || pl_walk_check_scalar(w, tensor, scalar_name(kind))) &&
           add_emit(w, kind, pl_as_tensor(tensor).slot);
}

static bool emit_text(pl_walker *w, pl_emit_kind kind, pl_str text)
{
    size_t known = w->graph->texts.names.count;
    int32_t number = pl_names_add(&w->graph->texts, text);
    w->graph_bytes += (size_t)number == known ? text.length : 0;
    return add_emit(w, kind, number);
}

/* Rounding is expected of a fraction, but not of an identifier or a count. */
static bool fits_float(double number)
{
    return (float)number == number || number != floor(number);
}

/* Whether a list is better written as a tensor than as JSON. */
static bool is_tensor_row(pl_walker *w, pl_value list, bool *tensor)
{
    bool exact = true;
    pl_shape shape;
    *tensor = true;
    pl_walk_begin(w, &list);
    for (const pl_value *part; (part = pl_walk_next(w));) {
        if (part->kind >= PL_FIRST_TRACER_KIND)
            return true;
        if (!pl_walk_step(w))
            return false;
        if (pl_is_sequence(*part) && part->length)
            pl_walk_enter(w, *part);
        else
            exact &= part->kind == PL_NUMBER && fits_float(part->number);
    }
    *tensor = exact && pl_walk_is_data(list, &shape);
    return true;
}

static bool emit_output(pl_walker *w, pl_value value)
{
    if (value.kind == PL_BOOL)
        return add_emit(w, PL_EMIT_BOOL, value.number != 0);
    if (value.kind == PL_STRING)
        return emit_text(w, PL_EMIT_TEXT, pl_value_text(value));
    bool tensor = value.kind == PL_NUMBER ? fits_float(value.number) : pl_is_numeric(value);
    if (pl_is_sequence(value) && !is_tensor_row(w, value, &tensor))
        return false;
    if (tensor)
        return emit_tensor(w, PL_EMIT_TENSOR, value);
    return pl_walk_json(w, value) && emit_text(w, PL_EMIT_JSON, (pl_str){w->text.at, w->text.count});
}

static __attribute__((noinline)) bool emit_any(pl_walker *w, pl_emit_kind kind, pl_value value)
{
    if (kind == PL_EMIT_TENSOR)
        return emit_output(w, value);
    if (!pl_is_numeric(value))
        return pl_walk_fail(w, "%s must be one number, not %s", scalar_name(kind), pl_kind_name(value));
    return emit_tensor(w, kind, value);
}

bool pl_walk_emit(pl_walker *w, pl_value value)
{
    pl_emit_kind kind = (pl_emit_kind)w->at->b;
    pl_tensor tensor = pl_as_tensor(value);
    bool ready = pl_walk_is_ready(w, value, kind == PL_EMIT_TENSOR ? tensor.type : PL_FLOAT_TYPE);
    return ready ? add_emit(w, kind, tensor.slot) : emit_any(w, kind, value);
}

bool pl_walk_collect(pl_walker *w, pl_value *args, int count, pl_value *out)
{
    (void)count, (void)out;
    if (args[0].kind != PL_VOCAB)
        return pl_walk_fail(w, "collect needs a vocabulary first, not %s", pl_kind_name(args[0]));
    pl_walk_begin(w, &args[1]);
    for (const pl_value *part; (part = pl_walk_next(w));) {
        if (!pl_walk_step(w))
            return false;
        if (pl_is_sequence(*part)) {
            pl_walk_enter(w, *part);
        } else if (part->kind != PL_STRING) {
            return pl_walk_fail(w, "collect needs strings, not %s", pl_kind_name(*part));
        } else if (!w->tracer->model->bound) {
            w->graph_bytes += sizeof(pl_slot);
            pl_graph_entry(w->graph, (int32_t)args[0].length, pl_value_text(*part), w->err);
        }
    }
    return true;
}
