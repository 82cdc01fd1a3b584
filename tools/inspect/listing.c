/* Calls and plans as text and as JSON. */
#include "inspect/calls.h"

#include "base/value.h"
#include "batch/vm/tracer.h"

#include <inttypes.h>

enum { SHOWN_NUMBERS = 6 };

const char *inspect_call_name(const pl_graph *graph, const pl_call *call)
{
    return graph->registry->recipes.at[call->recipe]->name;
}

static bool is_entry(const pl_graph *graph, int32_t literal)
{
    const pl_type *type = pl_slot_type(graph, literal);
    return type->kind == PL_TYPE_INDEX && type->vocab >= 0 && graph->slots.at[literal].source != PL_SLOT_ZERO;
}

/* A literal's numbers or strings, end to end. */
static void put_contents(pl_bytes *out, const pl_graph *graph, int32_t slot, int64_t most)
{
    const pl_type *type = pl_slot_type(graph, slot);
    const pl_slot *literal = &graph->slots.at[slot];
    const pl_names *entries = is_entry(graph, slot) ? graph->registry->model->vocabs.at[type->vocab].entries : NULL;
    size_t text_count;
    const int32_t *texts = pl_slot_texts(graph, literal, &text_count);
    pl_put(out, pl_str_of(type->shape.rank ? "[" : ""));
    for (int64_t i = 0; i < PL_MIN(type->size, most); i++) {
        pl_put(out, pl_str_of(i ? ", " : ""));
        float number = literal->source == PL_SLOT_DATA ? graph->numbers.at[literal->data + i] : (float)literal->data;
        if (entries && number >= 0 && number < (float)entries->names.count)
            pl_put_json_string(out, entries->names.at[(size_t)number]);
        else if (text_count)
            pl_put_json_string(out, graph->texts.names.at[texts[i]]);
        else
            pl_put_float(out, number);
    }
    if (type->size > most)
        pl_printf(out, ", ... %" PRId64 " in all", type->size);
    pl_put(out, pl_str_of(type->shape.rank ? "]" : ""));
}

static const char *vocab_name(const pl_graph *graph, int32_t slot)
{
    int32_t vocab = pl_slot_type(graph, slot)->vocab;
    return vocab < 0 ? "" : graph->registry->model->vocabs.at[vocab].name;
}

void inspect_put_slot(pl_bytes *out, const pl_graph *graph, int32_t slot)
{
    const pl_slot *value = &graph->slots.at[slot];
    if (value->source >= 0) {
        const pl_call *call = &graph->calls.at[value->source];
        pl_printf(out, "%%%d", call->number);
        if (pl_call_results(graph, call) > 1)
            pl_printf(out, ".%d", slot - call->first_result);
    } else if (is_entry(graph, slot)) {
        pl_printf(out, "%s[", vocab_name(graph, slot));
        put_contents(out, graph, slot, SHOWN_NUMBERS);
        pl_printf(out, "]");
    } else if (value->source == PL_SLOT_DATA) {
        put_contents(out, graph, slot, SHOWN_NUMBERS);
    } else if (value->source == PL_SLOT_WHOLE) {
        pl_printf(out, "%d", value->data);
    } else {
        pl_printf(out, "zeros");
    }
}

static void put_json_slot(pl_bytes *out, const pl_graph *graph, int32_t slot)
{
    const pl_slot *value = &graph->slots.at[slot];
    if (value->source >= 0) {
        const pl_call *call = &graph->calls.at[value->source];
        pl_printf(out, "{\"call\": %d, \"result\": %d}", call->number, slot - call->first_result);
    } else if (is_entry(graph, slot)) {
        pl_printf(out, "{\"vocab\": \"%s\", \"entry\": ", vocab_name(graph, slot));
        put_contents(out, graph, slot, INT64_MAX);
        pl_printf(out, "}");
    } else if (value->source == PL_SLOT_DATA) {
        put_contents(out, graph, slot, INT64_MAX);
    } else {
        pl_printf(out, "%d", value->source == PL_SLOT_WHOLE ? value->data : 0);
    }
}

static void put_operands(pl_bytes *out, const pl_graph *graph, const pl_call *call, bool json)
{
    for (int32_t i = 0; i < call->operand_count; i++) {
        pl_put(out, pl_str_of(i ? ", " : ""));
        (json ? put_json_slot : inspect_put_slot)(out, graph, graph->operands.at[call->first_operand + i]);
    }
}

static const char *emit_word(const pl_emit *emit)
{
    return emit->kind == PL_EMIT_LOSS ? "loss" : emit->kind == PL_EMIT_METRIC ? "metric" : "output";
}

/* NULL for a loss. */
static const char *emit_name(const pl_graph *graph, const pl_emit *emit)
{
    const pl_model *model = graph->registry->model;
    if (emit->kind == PL_EMIT_LOSS)
        return NULL;
    return emit->kind == PL_EMIT_METRIC ? model->metrics.at[emit->name] : model->outputs.at[emit->name].name;
}

void inspect_put_emit_name(pl_bytes *out, const pl_graph *graph, const pl_emit *emit)
{
    const char *name = emit_name(graph, emit);
    pl_printf(out, "%s%s%s", emit_word(emit), name ? " " : "", name ? name : "");
}

void inspect_put_emit_value(pl_bytes *out, const pl_graph *graph, const pl_emit *emit)
{
    if (emit->kind <= PL_EMIT_TENSOR)
        inspect_put_slot(out, graph, emit->value);
    else if (emit->kind == PL_EMIT_BOOL)
        pl_printf(out, emit->value ? "true" : "false");
    else
        (emit->kind == PL_EMIT_TEXT ? pl_put_json_string : pl_put)(out, graph->texts.names.at[emit->value]);
}

/* Takes the call's results from `*values` on. */
static void put_values(pl_bytes *out, const pl_graph *graph, const pl_call *call, const float **values, bool json)
{
    for (int32_t slot = call->first_result; slot < call->first_result + pl_call_results(graph, call); slot++) {
        const pl_type *type = pl_slot_type(graph, slot);
        if (json) {
            pl_printf(out, slot > call->first_result ? ", " : "");
        } else {
            pl_printf(out, "      ");
            inspect_put_slot(out, graph, slot);
            pl_printf(out, ": ");
            pl_model_put_shape(out, graph->registry->model, &type->shape);
            pl_printf(out, " = ");
        }
        pl_put_tensor(out, *values, &type->shape, json);
        pl_printf(out, json ? "" : "\n");
        *values += type->size;
    }
}

static void put_text_call(pl_bytes *out, const inspect_calls *calls, size_t number, const float **values)
{
    const pl_graph *graph = calls->graph;
    const pl_call *call = &graph->calls.at[number];
    pl_printf(out, "  %%%d = %s(", call->number, inspect_call_name(graph, call));
    put_operands(out, graph, call, false);
    pl_printf(out, ")");
    if (calls->steps.count)
        pl_printf(out, "  # step %d", calls->steps.at[number]);
    pl_printf(out, "\n");
    if (*values)
        put_values(out, graph, call, values, false);
}

static void put_json_call(pl_bytes *out, const inspect_calls *calls, size_t number, const float **values)
{
    const pl_graph *graph = calls->graph;
    const pl_call *call = &graph->calls.at[number];
    pl_printf(out, "%s{\"cell\": ", number ? ", " : "");
    pl_put_json_string(out, pl_str_of(inspect_call_name(graph, call)));
    if (calls->steps.count)
        pl_printf(out, ", \"step\": %d", calls->steps.at[number]);
    pl_printf(out, ", \"operands\": [");
    put_operands(out, graph, call, true);
    if (*values) {
        pl_printf(out, "], \"values\": [");
        put_values(out, graph, call, values, true);
    }
    pl_printf(out, "]}");
}

static void put_text_emit(pl_bytes *out, const pl_graph *graph, const pl_emit *emit)
{
    pl_printf(out, "  ");
    inspect_put_emit_name(out, graph, emit);
    pl_printf(out, " ");
    inspect_put_emit_value(out, graph, emit);
    pl_printf(out, "\n");
}

static void put_json_emit(pl_bytes *out, const pl_graph *graph, const pl_emit *emit)
{
    pl_printf(out, "%s{\"kind\": \"%s\", ", emit == graph->emits.at ? "" : ", ", emit_word(emit));
    if (emit_name(graph, emit))
        pl_printf(out, "\"name\": \"%s\", ", emit_name(graph, emit));
    pl_printf(out, "\"value\": ");
    if (emit->kind <= PL_EMIT_TENSOR)
        put_json_slot(out, graph, emit->value);
    else
        inspect_put_emit_value(out, graph, emit);
    pl_printf(out, "}");
}

static bool put_packed(pl_bytes *out, pl_str packed, pl_error *err)
{
    pl_arena arena = {0};
    pl_value example;
    bool ok = pl_value_unpack(packed, &arena, &example, err);
    if (ok)
        pl_value_put_json(out, example);
    pl_arena_free(&arena);
    return ok;
}

static bool put_heading(pl_bytes *out, const pl_trace_info *info, int64_t batch, bool json, pl_error *err)
{
    pl_printf(out, json ? "{\"id\": %" PRId64 ", \"file\": " : "example %" PRId64 ", from ", info->id);
    pl_put_json_string(out, info->file);
    pl_printf(out, json ? ", \"line\": %" PRId64 : " line %" PRId64, info->line);
    if (batch >= 0)
        pl_printf(out, json ? ", \"batch\": %" PRId64 : ", in batch %" PRId64, batch);
    if (info->kept.length)
        pl_printf(out, json ? ", \"kept\": %.*s" : "\n  kept %.*s", PL_STR_ARG(info->kept));
    if (info->packed.length)
        pl_printf(out, json ? ", \"example\": " : "\n  unfolded as it runs, from ");
    return !info->packed.length || put_packed(out, info->packed, err);
}

bool inspect_print_example(inspection *in, const inspect_calls *calls, int64_t batch, pl_error *err)
{
    bool json = in->form == INSPECT_JSON;
    const float *values = calls->values;
    if (!put_heading(&in->text, calls->infos.at, batch, json, err))
        return inspect_blame(in, err);
    pl_printf(&in->text, json ? ", \"calls\": [" : "\n");
    for (size_t i = 0; i < calls->graph->calls.count; i++) {
        (json ? put_json_call : put_text_call)(&in->text, calls, i, &values);
        if (!inspect_spill(in, err))
            return false;
    }
    pl_printf(&in->text, json ? "], \"emits\": [" : "");
    pl_each(emit, &calls->graph->emits)
        (json ? put_json_emit : put_text_emit)(&in->text, calls->graph, emit);
    pl_printf(&in->text, json ? "]}\n" : "");
    return inspect_spill(in, err);
}

static void put_text_step(pl_bytes *out, const pl_graph *graph, size_t step, const int32_t *order, int32_t count)
{
    const char *name = inspect_call_name(graph, &graph->calls.at[order[0]]);
    pl_printf(out, "step %zu: %s, %d call%s", step, name, count, count == 1 ? "" : "s");
    for (int32_t i = 0, example = -1; i < count; i++) {
        const pl_call *call = &graph->calls.at[order[i]];
        if (call->example != example)
            pl_printf(out, "\n  example %" PRId64 ":", graph->examples.at[call->example].id);
        example = call->example;
        pl_printf(out, " %%%d", call->number);
    }
    pl_printf(out, "\n");
}

static void put_json_step(pl_bytes *out, const pl_graph *graph, size_t step, const int32_t *order, int32_t count)
{
    pl_printf(out, "\"step\": %zu, \"cell\": ", step);
    pl_put_json_string(out, pl_str_of(inspect_call_name(graph, &graph->calls.at[order[0]])));
    pl_printf(out, ", \"calls\": [");
    for (int32_t i = 0; i < count; i++) {
        const pl_call *call = &graph->calls.at[order[i]];
        pl_printf(out, "%s{\"id\": %" PRId64 ", \"call\": %d}", i ? ", " : "", graph->examples.at[call->example].id,
                  call->number);
    }
    pl_printf(out, "]}\n");
}

static void put_batch_heading(pl_bytes *out, const inspect_calls *calls, int64_t batch)
{
    pl_printf(out, "batch %" PRId64 ": examples %zu, calls %zu, steps %zu\n", batch, calls->infos.count,
              calls->graph->calls.count, pl_plan_steps(&calls->planner.plan));
    if (!calls->graph->calls.count && calls->infos.at[0].packed.length)
        pl_printf(out, "This model decides its calls as it runs: inspect what run-forward --tape writes.\n");
}

bool inspect_print_plan(inspection *in, const inspect_calls *calls, int64_t batch, pl_error *err)
{
    bool json = in->form == INSPECT_JSON;
    const int32_t *starts = calls->planner.plan.starts.at;
    if (!json)
        put_batch_heading(&in->text, calls, batch);
    for (size_t step = 0; step < pl_plan_steps(&calls->planner.plan); step++) {
        if (json)
            pl_printf(&in->text, "{\"batch\": %" PRId64 ", ", batch);
        (json ? put_json_step : put_text_step)(&in->text, calls->graph, step,
                                               calls->planner.plan.order.at + starts[step],
                                               starts[step + 1] - starts[step]);
        if (!inspect_spill(in, err))
            return false;
    }
    return true;
}
