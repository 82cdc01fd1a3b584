/* A VM's life, its limits and its errors. */
#include "batch/vm/vm.h"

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

pl_vm *pl_vm_new(pl_tracer *tracer)
{
    pl_vm *vm = pl_new(pl_vm, 1);
    vm->tracer = tracer;
    return vm;
}

void pl_vm_free(pl_vm *vm)
{
    if (!vm)
        return;
    pl_each(region, &vm->regions)
        free(region->at);
    void *arrays[] = {vm->registers.at, vm->frames.at, vm->gathered.at, vm->awaited.at,    vm->carried.at,
                      vm->regions.at,   vm->memos.at,  vm->strings.at,  vm->arguments.at,  vm->parts.at,
                      vm->operands.at,  vm->floats.at, vm->origins.at,  vm->cursors.at,    vm->runs.at,
                      vm->text.at,      vm->types.at,  vm->texts.at,    vm->debug.text.at, vm->debug.marks.at};
    for (size_t i = 0; i < PL_COUNT(arrays); i++)
        free(arrays[i]);
    for (size_t i = 0; i < PL_COUNT(vm->staged); i++)
        pl_release(&vm->staged[i]);
    pl_arena_free(&vm->values);
    pl_arena_free(&vm->spare);
    pl_arena_free(&vm->lasting);
    pl_names_free(&vm->memo_keys);
    free(vm);
}

void pl_vm_new_generation(pl_vm *vm)
{
    vm->generation = ++vm->tracer->generations;
    vm->graph_bytes = vm->memos.count = vm->strings.count = 0;
    pl_names_clear(&vm->memo_keys);
}

static pl_str bytes_of(const pl_value *value)
{
    return (pl_str){(const char *)value, sizeof *value};
}

static pl_value *find_memo(pl_vm *vm, pl_value key)
{
    int32_t number = pl_names_find(&vm->memo_keys, bytes_of(&key));
    return number < 0 ? NULL : &vm->memos.at[number];
}

/* What a print or an assert has made is kept from the rest of the def, which would otherwise make fewer calls. */
static pl_value own_key(const pl_vm *vm, pl_value key)
{
    key.kind |= vm->debug.depth ? 1U << 15 : 0;
    return key;
}

pl_value *pl_vm_recall(pl_vm *vm, pl_value key)
{
    pl_value *found = find_memo(vm, own_key(vm, key));
    return found || !vm->debug.depth ? found : find_memo(vm, key);
}

void pl_vm_remember(pl_vm *vm, pl_value key, pl_value value)
{
    key = own_key(vm, key);
    size_t number = (size_t)pl_names_add(&vm->memo_keys, bytes_of(&key));
    if (number == vm->memos.count)
        pl_extend(&vm->memos, 1);
    vm->memos.at[number] = value;
}

bool pl_vm_afford(pl_vm *vm, double bytes)
{
    size_t values = vm->registers.count + vm->gathered.count + 4 * vm->memos.count;
    size_t held = vm->values.held + vm->lasting.held + vm->region_bytes + vm->graph_bytes + values * sizeof(pl_value);
    if ((double)held + bytes > PL_MOST_GIBIBYTES * 0x1p30)
        return pl_vm_fail(vm, "this example needs more than %d GiB for its values and calls", PL_MOST_GIBIBYTES);
    /* Then it is the example that fails, and --skip-bad can go on. */
    return bytes < 0x1p26 || pl_has_room((size_t)bytes) ||
           pl_vm_fail(vm, "out of memory: this example needs %.0f MB for one value", bytes / 1e6);
}

bool pl_vm_audit(pl_vm *vm)
{
    vm->next_audit = vm->steps + STEPS_BETWEEN_AUDITS;
    if (vm->steps > PL_MOST_STEPS)
        return pl_vm_fail(vm, "this example has taken %d steps of loops and calls without ending", PL_MOST_STEPS);
    return pl_vm_afford(vm, 0);
}

static void begin(pl_vm *vm, int32_t number, pl_value example)
{
    const pl_routine *routine = &vm->tracer->routines.at[number];
    vm->at = &vm->tracer->code.at[routine->entry];
    vm->base = vm->frames.count = vm->gathered.count = vm->next_sweep = 0;
    vm->rounds = vm->steps = vm->next_audit = vm->pauses = 0;
    vm->text_end = vm->text_limit = NULL;
    vm->debug = (pl_debug){.text = vm->debug.text, .marks = vm->debug.marks};
    vm->debug.text.count = vm->debug.marks.count = 0;
    memset(vm->places, 0, sizeof vm->places);
    pl_arena_reset(&vm->values);
    pl_arena_reset(&vm->lasting);
    pl_vm_empty_regions(vm);
    pl_vm_new_generation(vm);
    pl_fill(&vm->registers, (size_t)routine->registers, 0);
    pl_value *registers = vm->registers.at;
    registers[0] = example;
    for (int32_t i = 1; i < routine->variables; i++)
        registers[i].kind = PL_UNSET;
}

void pl_vm_start(pl_vm *vm, pl_graph *graph, int32_t example, pl_value value, pl_vm_options options)
{
    vm->graph = graph;
    vm->example = example;
    vm->options = options;
    vm->debug.depth = 0;
    pl_vm_number_inputs(vm, &value);
    begin(vm, vm->tracer->main, value);
}

static pl_vm_status count_pause(pl_vm *vm, pl_vm_status status, pl_error *err)
{
    if ((status != PL_VM_READ && status != PL_VM_TRUNCATE) || !vm->options.max_pauses ||
        ++vm->pauses <= vm->options.max_pauses)
        return status;
    pl_error_set(err, "this example has paused %lld times without ending; if it needs more, raise --max-pauses",
                 (long long)vm->options.max_pauses);
    return PL_VM_FAILED;
}

/* However the example has stopped, prints and asserts get their tensors first. Its instruction then runs again. */
static pl_vm_status settle_debugging(pl_vm *vm, pl_vm_status status)
{
    if (!vm->debug.has_tensors) {
        if (status != PL_VM_UNKNOWN) /* or else the example will start anew, and print then */
            pl_vm_debug_flush(vm, NULL);
        return status;
    }
    if (status != PL_VM_READ) {
        vm->pauses -= status == PL_VM_TRUNCATE;
        vm->reading = (pl_value){.kind = PL_NULL};
        vm->awaited.count = 0;
    }
    pl_vm_debug_await(vm);
    return vm->stop = PL_VM_READ;
}

pl_vm_status pl_vm_advance(pl_vm *vm, pl_error *err)
{
    pl_vm_status status = vm->debug.failed ? PL_VM_FAILED : count_pause(vm, pl_vm_run(vm, err), err);
    if (vm->debug.marks.count)
        status = settle_debugging(vm, status);
    if (vm->debug.failed)
        *err = *vm->debug.failed;
    else if (status != PL_VM_FAILED)
        return status;
    else if (!vm->located)
        pl_source_locate(&vm->tracer->model->source, vm->at->node->at, err);
    pl_graph_blame(vm->graph, vm->example, err);
    return PL_VM_FAILED;
}

int32_t pl_vm_place(const pl_vm *vm)
{
    return (int32_t)(vm->at - vm->tracer->code.at);
}

bool pl_vm_evaluate(pl_vm *vm, int32_t expression, pl_value example, bool *truth, pl_error *err)
{
    pl_graph unused = {.registry = vm->tracer->registry};
    vm->graph = &unused;
    vm->example = pl_graph_example_add(&unused, 0, pl_str_of(""), 0);
    vm->options = (pl_vm_options){.mode = PL_VM_AHEAD};
    begin(vm, expression, example);
    bool ok = pl_vm_run(vm, err) == PL_VM_DONE && pl_vm_truth(vm, vm->returned, truth);
    pl_vm_debug_flush(vm, NULL);
    if (!ok && vm->stop != PL_VM_FAILED)
        pl_error_set(err, "the expression needs a value that is known only when the model runs");
    else if (!ok && !vm->located)
        pl_source_locate(&vm->tracer->model->source, vm->at->node->at, err);
    pl_graph_free(&unused);
    vm->graph = NULL;
    return ok;
}
