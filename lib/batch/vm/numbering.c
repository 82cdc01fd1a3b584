/* Numbers an example's numbers, so that gradients can find their way back to them. */
#include "batch/vm/vm.h"

enum { RECENT_NAMES = 4 };

typedef struct {
    pl_vm *vm;
    size_t first_field; /* the example's, in the graph */
    struct {
        pl_str name;
        int32_t field;
    } recent[RECENT_NAMES]; /* records share their keys, so an address mostly tells the field */
    size_t names_met;
} numbering;

static int32_t field_named(const numbering *n, pl_str name, int32_t width)
{
    pl_graph *graph = n->vm->graph;
    int32_t text = pl_names_add(&graph->texts, name);
    pl_value key = {.kind = PL_STRING, .length = (uint32_t)text};
    const pl_value *known = pl_vm_recall(n->vm, key);
    if (known)
        return (int32_t)known->length;
    pl_vm_remember(n->vm, key, (pl_value){.length = (uint32_t)graph->fields.count});
    pl_push(&graph->fields, (pl_input_field){.example = n->vm->example, .name = text, .width = width});
    return (int32_t)graph->fields.count - 1;
}

static int32_t recall_field(numbering *n, pl_str name, int32_t width)
{
    for (size_t i = 0; i < PL_MIN(n->names_met, (size_t)RECENT_NAMES); i++)
        if (n->recent[i].name.at == name.at && n->recent[i].name.length == name.length)
            return n->recent[i].field;
    size_t oldest = n->names_met++ % RECENT_NAMES;
    n->recent[oldest].name = name;
    return n->recent[oldest].field = field_named(n, name, width);
}

static void add_run(numbering *n, pl_value *first, uint32_t count, pl_str name, int32_t width)
{
    int32_t number = recall_field(n, name, width);
    pl_input_field *field = &n->vm->graph->fields.at[number];
    field->count += (int32_t)count;
    if (field->width != width)
        field->width = 0;
    pl_push(&n->vm->runs, (pl_number_run){first, count, number});
}

/* Goes along the innermost list or record until it ends or holds another. A cursor's `other` is its field's name. */
static void scan(numbering *n)
{
    pl_vm *vm = n->vm;
    pl_vm_cursor *cursor = &pl_last(&vm->cursors);
    pl_value *items = pl_parts(cursor->whole);
    uint32_t length = cursor->whole.length;
    bool is_record = cursor->whole.kind == PL_RECORD;
    for (uint32_t i = cursor->next; i < length; i++) {
        bool nested = pl_has_parts(items[i]) && items[i].length;
        if (!nested && items[i].kind != PL_NUMBER)
            continue;
        pl_str name = is_record ? cursor->whole.record->keys[i] : pl_value_text(cursor->other);
        if (nested) {
            cursor->next = i + 1;
            vm->cursors.count -= i + 1 == length;
            *pl_extend(&vm->cursors, 1) = (pl_vm_cursor){.whole = items[i], .other = pl_string(name)};
            return;
        }
        uint32_t count = 1;
        while (!is_record && i + count < length && items[i + count].kind == PL_NUMBER)
            count++;
        add_run(n, &items[i], count, name, !is_record && count == length ? (int32_t)length : 0);
        i += count - 1;
    }
    vm->cursors.count--;
}

static void assign_origins(const numbering *n)
{
    pl_vm *vm = n->vm;
    uint32_t next = 1;
    vm->origins.count = 0;
    for (size_t i = n->first_field; i < vm->graph->fields.count; i++) {
        pl_push(&vm->origins, next);
        next += (uint32_t)vm->graph->fields.at[i].count;
    }
    pl_vm_start_slopes(vm, next - 1);
    pl_each(run, &vm->runs)
        for (uint32_t i = 0; i < run->count; i++)
            run->first[i].origin = vm->origins.at[(size_t)run->field - n->first_field]++;
}

void pl_vm_number_inputs(pl_vm *vm, pl_value *example)
{
    numbering n = {.vm = vm, .first_field = vm->graph->fields.count};
    pl_str unnamed = pl_str_of("input");
    pl_vm_new_generation(vm);
    vm->runs.count = vm->cursors.count = 0;
    if (example->kind == PL_NUMBER)
        add_run(&n, example, 1, unnamed, 0);
    else if (pl_has_parts(*example) && !vm->options.no_numbers)
        pl_push(&vm->cursors, (pl_vm_cursor){.whole = *example, .other = pl_string(unnamed)});
    while (vm->cursors.count)
        scan(&n);
    assign_origins(&n);
}
