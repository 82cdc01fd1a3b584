/* print and assert, which must change no result.
 *
 * They do not pause where they stand. Their text waits, with a gap for each tensor, until the example stops for some
 * other reason, so its calls run in the same rounds as they would without them. The calls that their arguments make
 * take no call numbers, which key the random draws. */
#include "batch/vm/vm.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_NUMBERS_SHOWN = 1000, EDGE_ITEMS = 3 };

static void (*printer)(pl_str lines);

void pl_set_printer(void (*print)(pl_str lines))
{
    printer = print;
}

void pl_vm_debug_begin(pl_vm *vm)
{
    if (!vm->debug.depth++)
        vm->debug.calls = vm->graph->examples.at[vm->example].calls;
}

/* A stored trace numbers its calls in order, so an example with such calls is left to be unfolded when it runs. */
bool pl_vm_debug_end(pl_vm *vm)
{
    pl_graph_example *example = &vm->graph->examples.at[vm->example];
    if (!--vm->debug.depth)
        example->unnumbered += example->calls - vm->debug.calls;
    return !example->unnumbered || vm->options.mode != PL_VM_AHEAD || pl_vm_stop(vm, PL_VM_UNKNOWN);
}

static void add_mark(pl_vm *vm, pl_debug_kind kind, int32_t slot)
{
    vm->graph_bytes += sizeof(pl_debug_mark);
    vm->debug.has_tensors |= slot >= 0;
    pl_push(&vm->debug.marks, (pl_debug_mark){kind, slot, vm->debug.text.count, vm->at->node->at});
}

static bool add_tensor(pl_vm *vm, pl_debug_kind kind, pl_value value)
{
    if (vm->options.mode != PL_VM_RUN)
        return pl_vm_stop(vm, PL_VM_UNKNOWN);
    if (!pl_vm_force(vm, value, &value))
        return false;
    add_mark(vm, kind, pl_as_tensor(value).slot);
    return true;
}

void pl_put_number(pl_bytes *out, double number, bool single)
{
    if (!isfinite(number))
        pl_printf(out, "%g", isnan(number) ? NAN : number);
    else if (single)
        pl_put_float(out, (float)number);
    else
        pl_put_double(out, number);
}

static bool add_plain(pl_vm *vm, pl_value value, bool quoted)
{
    pl_bytes *out = &vm->debug.text;
    if (pl_is_tensor(value))
        return add_tensor(vm, PL_DEBUG_TENSOR, value);
    if (value.kind == PL_NUMBER && (!value.excess || isinf(value.number))) {
        pl_put_number(out, value.number, false);
    } else if (value.kind == PL_STRING && !quoted) {
        pl_put_printable(out, pl_value_text(value));
    } else if (value.kind == PL_VOCAB || value.kind == PL_ENTRY) {
        pl_put(out, pl_str_of(vm->tracer->model->vocabs.at[value.length].name));
        if (value.kind == PL_ENTRY) {
            pl_put(out, pl_str_of("["));
            pl_put_json_string(out, *(const pl_str *)value.object);
            pl_put(out, pl_str_of("]"));
        }
    } else {
        pl_value_put_json(out, value);
    }
    return true;
}

static bool add_value(pl_vm *vm, pl_value value)
{
    pl_bytes *out = &vm->debug.text;
    bool ok = true;
    pl_visit visit = {.value = value};
    while (ok && pl_visit_next(&visit)) {
        if (!visit.leaving && visit.position)
            pl_put(out, pl_str_of(", "));
        if (!visit.leaving && visit.key) {
            pl_put_json_string(out, *visit.key);
            pl_put(out, pl_str_of(": "));
        }
        const char *brackets = visit.value.kind == PL_RECORD ? "{}" : visit.value.kind == PL_TUPLE ? "()" : "[]";
        if (pl_has_parts(visit.value))
            pl_put(out, (pl_str){brackets + visit.leaving, 1});
        else
            ok = add_plain(vm, visit.value, pl_has_parts(value));
        ok = ok && pl_vm_step(vm) && pl_vm_afford(vm, (double)out->count);
    }
    pl_release(&visit.path);
    return ok;
}

/* Adds the values and a mark of this kind, or nothing. */
static bool add_line(pl_vm *vm, const pl_value *condition, const pl_value *values, int count, pl_debug_kind end)
{
    size_t marks = vm->debug.marks.count;
    size_t length = vm->debug.text.count;
    bool ok = !condition || add_tensor(vm, PL_DEBUG_CONDITION, *condition);
    for (int i = 0; ok && i < count; i++) {
        pl_put(&vm->debug.text, pl_str_of(i ? " " : ""));
        ok = add_value(vm, values[i]);
    }
    if (ok) {
        add_mark(vm, end, -1);
    } else {
        vm->debug.marks.count = marks;
        vm->debug.text.count = length;
    }
    return ok;
}

bool pl_vm_print(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)out;
    if (!add_line(vm, NULL, args, count, PL_DEBUG_PRINT))
        return false;
    if (vm->options.mode == PL_VM_RUN && !vm->debug.has_tensors)
        pl_vm_debug_flush(vm, NULL);
    return true;
}

static void add_printed(pl_vm *vm, pl_str text, int32_t slot)
{
    for (const char *at = text.at; at < text.at + text.length; at++) {
        if (*at == PL_PRINTS_END)
            add_mark(vm, PL_DEBUG_PRINT, -1);
        else if (*at == PL_PRINTS_LINE || *at == PL_PRINTS_TENSOR)
            add_mark(vm, *at == PL_PRINTS_LINE ? PL_DEBUG_CONDITION : PL_DEBUG_TENSOR, slot++);
        else
            pl_put(&vm->debug.text, (pl_str){at, 1});
    }
}

/* The second call has the number of the first, and so the same draws. */
bool pl_vm_print_cell(pl_vm *vm)
{
    if (vm->options.mode != PL_VM_RUN)
        return pl_vm_stop(vm, PL_VM_UNKNOWN);
    pl_graph *graph = vm->graph;
    pl_registry *registry = graph->registry;
    pl_call call = pl_last(&graph->calls);
    int32_t parts[] = {pl_recipe_number(registry, vm->options.training), call.recipe};
    int32_t number = pl_recipe_make(registry, PL_FORM_PRINTS, 0, parts, 2, vm->at->node->at, vm->err);
    if (number < 0)
        return false;
    const pl_recipe *recipe = registry->recipes.at[number];
    if (!recipe->result_count)
        return true;
    pl_graph_reserve(graph, (size_t)call.operand_count, (size_t)recipe->result_count);
    for (int32_t i = 0; i < call.operand_count; i++)
        graph->operands.at[graph->operands.count + (size_t)i] = graph->operands.at[call.first_operand + i];
    int32_t first = pl_graph_close_call(graph, vm->example, number, call.operand_count, NULL, vm->err);
    if (first < 0)
        return false;
    pl_last(&graph->calls).number = call.number;
    graph->examples.at[vm->example].unnumbered += !vm->debug.depth;
    add_printed(vm, recipe->text, first);
    return true;
}

/* A plain condition that holds has jumped past this. */
bool pl_vm_assert(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)out;
    bool computed = pl_is_tensor(args[0]);
    return add_line(vm, computed ? args : NULL, args + 1, count - 1, PL_DEBUG_ASSERT) &&
           (computed || pl_vm_fail(vm, "the assertion failed")); /* the flush finds it, and adds its message */
}

void pl_vm_debug_await(pl_vm *vm)
{
    pl_each(mark, &vm->debug.marks)
        if (mark->slot >= 0)
            pl_push(&vm->awaited, mark->slot);
}

static void put_axes(pl_bytes *out, const float *values, const int64_t *sizes, int64_t rank, bool shortened, bool json)
{
    if (!rank) {
        if (json)
            pl_put_float(out, *values);
        else
            pl_put_number(out, *values, true);
        return;
    }
    int64_t stride = 1;
    for (int64_t axis = 1; axis < rank; axis++)
        stride *= sizes[axis];
    pl_put(out, pl_str_of("["));
    for (int64_t i = 0; i < sizes[0]; i++) {
        if (shortened && i == EDGE_ITEMS && i < sizes[0] - EDGE_ITEMS) {
            pl_put(out, pl_str_of(", ..."));
            i = sizes[0] - EDGE_ITEMS;
        }
        pl_put(out, pl_str_of(i ? ", " : ""));
        put_axes(out, values + i * stride, sizes + 1, rank - 1, shortened, json);
    }
    pl_put(out, pl_str_of("]"));
}

void pl_put_tensor(pl_bytes *out, const float *values, const pl_shape *shape, bool json)
{
    put_axes(out, values, shape->dim, shape->rank, !json && pl_shape_size(shape) > MOST_NUMBERS_SHOWN, json);
}

static bool all_hold(const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] == 0 || isnan(values[i]))
            return false;
    return true;
}

static void put_printed(const pl_vm *vm, pl_bytes *out, pl_str line)
{
    const pl_graph_example *example = &vm->graph->examples.at[vm->example];
    pl_str file = vm->graph->texts.names.at[example->file];
    if (file.length) {
        pl_put_printable(out, file);
        pl_printf(out, ":%" PRId64 ": ", example->line);
    }
    pl_printf(out, "example %" PRId64 ": ", example->id);
    pl_put(out, line);
    pl_put(out, pl_str_of("\n"));
}

void pl_vm_debug_flush(pl_vm *vm, const float *values)
{
    pl_debug *debug = &vm->debug;
    pl_bytes lines = {0};
    pl_bytes *line = &vm->text;
    size_t done = line->count = 0;
    bool holds = false;
    for (pl_debug_mark *mark = debug->marks.at; mark < debug->marks.at + debug->marks.count && !debug->failed; mark++) {
        pl_put(line, (pl_str){debug->text.at ? debug->text.at + done : "", mark->offset - done});
        done = mark->offset;
        if (mark->slot >= 0) {
            pl_shape shape = pl_slot_type(vm->graph, mark->slot)->shape;
            if (mark->kind == PL_DEBUG_CONDITION)
                holds = all_hold(values, pl_shape_size(&shape));
            else if (!holds)
                pl_put_tensor(line, values, &shape, false);
            values += pl_shape_size(&shape);
            continue;
        }
        if (mark->kind == PL_DEBUG_PRINT && !holds) {
            put_printed(vm, &lines, (pl_str){line->at, line->count});
        } else if (!holds) {
            debug->failed = pl_take_zeroed(&vm->lasting, pl_error, 1);
            pl_error_set(debug->failed, "the assertion failed%s%.1000s", line->count ? ": " : "", line->at);
            pl_source_locate(&vm->tracer->model->source, mark->at, debug->failed);
        }
        line->count = 0;
        holds = false;
    }
    if (lines.count && printer && !vm->options.quiet)
        printer((pl_str){lines.at, lines.count});
    pl_release(&lines);
    debug->marks.count = debug->text.count = 0;
    debug->has_tensors = false;
}
