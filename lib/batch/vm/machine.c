/* The loop that runs bytecode. What is common is done here, and the rest by a pl_native. */
#include "batch/vm/vm.h"

#include <math.h>

#define QUICK static inline __attribute__((always_inline))

/* In two halves, as values are written: one wide load would wait for both stores to retire. */
QUICK void copy(pl_value *to, const pl_value *from)
{
    uint64_t head;
    memcpy(&head, from, sizeof head);
    __asm__("" : "+r"(head));
    to->object = from->object;
    memcpy(to, &head, sizeof head);
}

QUICK void copy_inputs(pl_scope s, const pl_instruction *at, pl_value *to)
{
    const int32_t *inputs = at->inputs;
    for (int32_t i = 0, count = at->count; i < count; i++)
        copy(&to[i], pl_scope_input(s, inputs[i]));
}

QUICK pl_value *arguments(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    pl_reserve(&vm->arguments, (size_t)at->count);
    copy_inputs(s, at, vm->arguments.at);
    return vm->arguments.at;
}

static bool call_native(pl_vm *vm, pl_scope s, pl_native *native)
{
    pl_value result = {.kind = PL_NULL};
    if (!native(vm, arguments(vm, s, vm->at), vm->at->count, &result))
        return false;
    copy(&s.registers[vm->at->result], &result);
    return true;
}

static pl_value make_sequence(pl_vm *vm, pl_scope s, const pl_instruction *at, uint32_t kind)
{
    pl_value made = pl_list(&vm->values, (size_t)at->count);
    made.kind = kind;
    copy_inputs(s, at, made.items);
    return made;
}

QUICK bool unpack(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    pl_value items;
    copy(&items, pl_scope_input(s, at->a));
    if (!pl_is_sequence(items) && !pl_vm_items(vm, items, &items))
        return false;
    if (items.length != (uint32_t)at->count)
        return pl_vm_fail(vm, "expected %d value%s to unpack, but there %s %u", at->count, at->count == 1 ? "" : "s",
                          items.length == 1 ? "is" : "are", items.length);
    for (int32_t i = 0; i < at->count; i++)
        copy(&s.registers[at->inputs[i]], &items.items[i]);
    return true;
}

/* Records share their keys. Those may be freed with an example, so what was seen holds only for one generation. */
QUICK bool get_field(pl_vm *vm, pl_scope s, pl_instruction *at)
{
    const pl_value *record = pl_scope_input(s, at->a);
    if (record->kind != PL_RECORD || record->record->keys != at->keys || at->keys_generation != vm->generation ||
        (uint32_t)at->what >= record->length) {
        const pl_value *field;
        if (pl_is_tensor(*record))
            return pl_vm_tensor_field(vm, *record, &s.registers[at->result]);
        if (!pl_vm_field(vm, *record, at->node->text, &field))
            return false;
        at->keys = record->record->keys;
        at->keys_generation = vm->generation;
        at->what = (int32_t)(field - record->record->fields);
    }
    copy(&s.registers[at->result], &record->record->fields[at->what]);
    return true;
}

QUICK bool get_item(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    const pl_value *list = pl_scope_input(s, at->a);
    const pl_value *index = pl_scope_input(s, at->b);
    if (pl_is_sequence(*list) && index->kind == PL_NUMBER) {
        double place = index->number < 0 ? index->number + list->length : index->number;
        if (place >= 0 && place < list->length && place == (uint32_t)place) {
            copy(&s.registers[at->result], &list->items[(uint32_t)place]);
            return true;
        }
    }
    return call_native(vm, s, pl_vm_index);
}

QUICK bool get_length(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    const pl_value *list = pl_scope_input(s, at->a);
    if (!pl_is_sequence(*list))
        return call_native(vm, s, at->native);
    s.registers[at->result] = pl_number(list->length);
    return true;
}

static bool append(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    pl_value item = args[1];
    pl_value *sole = vm->at->what ? &vm->registers.at[vm->base + (size_t)vm->at->what] : NULL;
    if (args[0].kind == PL_LIST)
        return pl_vm_push(vm, args[0], item, sole, out);
    args[1] = pl_list(&vm->values, 1);
    args[1].items[0] = item;
    return pl_vm_operator(vm, args, count, out);
}

QUICK bool is_ordinary_number(const pl_value *value)
{
    return value->kind == PL_NUMBER && !(value->origin & PL_OPEN);
}

QUICK bool calculate(pl_vm *vm, pl_scope s, const pl_instruction *at, pl_action action)
{
    const pl_value *left = pl_scope_input(s, at->a);
    const pl_value *right = pl_scope_input(s, at->b);
    if (!is_ordinary_number(left) || !is_ordinary_number(right))
        return call_native(vm, s, pl_vm_operator);
    double a = left->number;
    double b = right->number;
    pl_value result = pl_number(action == PL_DO_MULTIPLY ? a * b : a + (action == PL_DO_ADD ? b : -b));
    if (fabs(result.number) >= 0x1p53 || left->excess | right->excess)
        return call_native(vm, s, pl_vm_operator);
    if (left->origin | right->origin)
        result.origin = pl_vm_derive_operator(vm, action, (pl_value[]){*left, *right}, a, b, result.number);
    s.registers[at->result] = result;
    return true;
}

/* From here on, a function that gives an instruction gives the one to do next, or NULL to stop. */
QUICK pl_instruction *compare(pl_vm *vm, pl_scope s, pl_instruction *at, pl_action action)
{
    const pl_value *left = pl_scope_input(s, at->a);
    const pl_value *right = pl_scope_input(s, at->b);
    bool holds;
    if (is_ordinary_number(left) && is_ordinary_number(right) && left->excess == right->excess)
        holds = pl_holds(action, left->number, right->number);
    else if (right->kind == PL_NULL && (action == PL_DO_EQUAL || action == PL_DO_NOT_EQUAL))
        holds = (left->kind == PL_NULL) == (action == PL_DO_EQUAL);
    else
        return call_native(vm, s, pl_vm_operator) ? at + 1 : NULL;
    if (at->fused)
        return at + 1 + (holds == at[1].what ? at[1].jump : 1);
    s.registers[at->result] = pl_bool(holds);
    return at + 1;
}

QUICK pl_instruction *branch(pl_vm *vm, pl_scope s, pl_instruction *at)
{
    const pl_value *condition = pl_scope_input(s, at->a);
    if (condition->kind == PL_BOOL)
        return at + ((condition->number != 0) == at->what ? at->jump : 1);
    bool truth;
    if (!pl_vm_truth(vm, *condition, &truth))
        return NULL;
    return at + (truth == at->what ? at->jump : 1);
}

static pl_instruction *shortcut(pl_vm *vm, pl_scope s, pl_instruction *at)
{
    pl_instruction *next = pl_is_tensor(*pl_scope_input(s, at->a)) ? at + 1 : branch(vm, s, at);
    if (next && next != at + 1)
        copy(&s.registers[at->result], pl_scope_input(s, at->a));
    return next;
}

static bool count_round(pl_vm *vm)
{
    if (++vm->rounds > PL_MOST_WHILE_ROUNDS)
        return pl_vm_fail(vm, "'while' has gone round %d times in this example without ending", PL_MOST_WHILE_ROUNDS);
    return pl_vm_step(vm);
}

static bool begin_loop(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    pl_value *state = &s.registers[at->result];
    pl_range range = {0};
    if (at->action == PL_DO_RANGE) {
        if (!pl_vm_range(vm, arguments(vm, s, at), at->count, &range))
            return false;
        state[PL_LOOP_ITEMS] = pl_number(range.step);
    } else {
        copy(&state[PL_LOOP_ITEMS], pl_scope_input(s, at->a));
        if (!pl_is_sequence(state[PL_LOOP_ITEMS]) && !pl_vm_items(vm, state[PL_LOOP_ITEMS], &state[PL_LOOP_ITEMS]))
            return false;
        range.count = state[PL_LOOP_ITEMS].length;
    }
    state[PL_LOOP_NEXT] = pl_number(range.start);
    state[PL_LOOP_LEFT] = pl_number(range.count);
    return true;
}

QUICK pl_instruction *next_item(pl_vm *vm, pl_scope s, pl_instruction *at)
{
    pl_value *state = &s.registers[at->a];
    if (state[PL_LOOP_LEFT].number-- <= 0)
        return at + 1;
    if (state[PL_LOOP_ITEMS].kind == PL_NUMBER) {
        s.registers[at->result] = pl_number(state[PL_LOOP_NEXT].number);
        state[PL_LOOP_NEXT].number += state[PL_LOOP_ITEMS].number;
    } else {
        copy(&s.registers[at->result], &state[PL_LOOP_ITEMS].items[state[PL_LOOP_NEXT].length++]);
    }
    return pl_vm_step(vm) ? at + at->jump : NULL;
}

static bool end_comprehension(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    size_t mark = s.registers[at->a].length;
    pl_value *list = &s.registers[at->result];
    if (!pl_vm_list(vm, (double)(vm->gathered.count - mark), list))
        return false;
    for (uint32_t i = 0; i < list->length; i++)
        copy(&list->items[i], &vm->gathered.at[mark + i]);
    vm->gathered.count = mark;
    if (!list->length && at->what > 0)
        list->excess = (int16_t)~at->what; /* see pl_item_type */
    return true;
}

QUICK pl_instruction *call_def(pl_vm *vm, pl_scope *s, pl_instruction *at)
{
    const pl_routine *routine = &vm->tracer->routines.at[at->what];
    if (vm->frames.count == PL_MOST_NESTED_CALLS) {
        pl_error_set(vm->err, "calls of defs are nested %d deep; the recursion may never end", PL_MOST_NESTED_CALLS);
        return NULL;
    }
    if (!pl_vm_step(vm))
        return NULL;
    pl_push(&vm->frames, (pl_vm_frame){at, vm->base});
    size_t base = vm->base + (size_t)at->b;
    size_t needed = base + (size_t)routine->registers;
    if (vm->registers.count < needed) { /* a sweep looks at every register */
        size_t added = needed - vm->registers.count;
        memset(pl_extend(&vm->registers, added), 0, added * sizeof(pl_value));
    }
    s->registers = vm->registers.at + vm->base;
    copy_inputs(*s, at, vm->registers.at + base);
    s->registers = vm->registers.at + base;
    vm->base = base;
    for (int32_t i = at->count, variables = routine->variables; i < variables; i++)
        s->registers[i].kind = PL_UNSET;
    return &vm->tracer->code.at[routine->entry];
}

QUICK pl_value returned(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    return at->action == PL_DO_RETURN ? *pl_scope_input(s, at->a) : make_sequence(vm, s, at, PL_TUPLE);
}

QUICK pl_instruction *return_to_caller(pl_vm *vm, pl_scope *s, const pl_instruction *at)
{
    pl_vm_frame frame = vm->frames.at[--vm->frames.count];
    pl_scope callee = *s;
    vm->base = frame.base;
    s->registers = vm->registers.at + frame.base;
    const pl_instruction *unpacking = frame.call + 1;
    if (at->action == PL_DO_RETURN_TUPLE && frame.call->fused && unpacking->count == at->count) {
        for (int32_t i = 0; i < at->count; i++)
            copy(&s->registers[unpacking->inputs[i]], pl_scope_input(callee, at->inputs[i]));
        return frame.call + 2;
    }
    pl_value result = returned(vm, callee, at);
    copy(&s->registers[frame.call->result], &result);
    return frame.call + 1;
}

/* Whether the arguments are tensors of the cached types, which is the commonest call. */
QUICK bool take_tensors(const pl_vm *vm, pl_scope s, const pl_instruction *at, int32_t *restrict operands)
{
    for (int32_t i = 0, count = at->count; i < count; i++) {
        const pl_value *value = &s.registers[at->inputs[i]];
        if (!pl_vm_is_ready(vm, *value, pl_as_tensor(at->cache->arguments[i].value).type))
            return false;
        operands[i] = pl_as_tensor(*value).slot;
    }
    return true;
}

QUICK const pl_recipe *call_cached(pl_vm *vm, pl_scope s, const pl_instruction *at, int32_t *first)
{
    pl_graph *graph = vm->graph;
    pl_graph_reserve(graph, (size_t)at->count, 0);
    int32_t *operands = graph->operands.at + graph->operands.count;
    if (!(at->cache->all_tensors && take_tensors(vm, s, at, operands)) && !pl_vm_fill_operands(vm, s, operands))
        return NULL;
    const pl_recipe *recipe = at->cache->recipe;
    pl_graph_reserve(graph, (size_t)at->count, (size_t)recipe->result_count);
    vm->graph_bytes += pl_call_bytes(recipe, (size_t)recipe->operand_count);
    *first = pl_graph_put_call(graph, vm->example, at->cache->number, recipe->operand_count, recipe->result_count,
                               recipe->results, 1);
    return recipe;
}

QUICK pl_instruction *call_cell(pl_vm *vm, pl_scope s, pl_instruction *at)
{
    int32_t first;
    const pl_recipe *recipe = call_cached(vm, s, at, &first);
    if (!recipe) {
        int32_t slot;
        if (!(recipe = pl_vm_cell(vm, arguments(vm, s, at), &slot)))
            return NULL;
        first = slot; /* which can then stay in a register */
    }
    const pl_instruction *unpacking = at + 1;
    if (recipe->tuple && at->fused && unpacking->count == recipe->result_count) {
        for (int32_t i = 0; i < recipe->result_count; i++)
            s.registers[unpacking->inputs[i]] = pl_vm_tensor(vm, first + i);
        return at + 2;
    }
    if (recipe->tuple || recipe->result_count != 1)
        s.registers[at->result] = pl_vm_results(vm, first, recipe->result_count, PL_TUPLE);
    else
        s.registers[at->result] = pl_vm_tensor(vm, first);
    return at + 1;
}

QUICK bool emit(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    const pl_value *value = pl_scope_input(s, at->a);
    pl_tensor tensor = pl_as_tensor(*value);
    if (pl_vm_is_ready(vm, *value, at->b == PL_EMIT_LOSS ? PL_FLOAT_TYPE : tensor.type))
        return pl_vm_add_emit(vm, (pl_emit_kind)at->b, tensor.slot);
    return pl_vm_emit(vm, *value);
}

/* Most labels are one digit. */
QUICK bool get_int(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    const pl_value *value = pl_scope_input(s, at->a);
    if (value->kind != PL_STRING || value->length != 1 || (unsigned)value->text[0] - '0' > 9)
        return call_native(vm, s, at->native);
    s.registers[at->result] = pl_number(value->text[0] - '0');
    return true;
}

static bool get_setting(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    (void)args, (void)count;
    *out = vm->at->action == PL_DO_TRAINING ? pl_bool(vm->options.training) : pl_number((double)vm->options.epoch);
    return vm->options.mode != PL_VM_AHEAD || pl_vm_stop(vm, PL_VM_UNKNOWN);
}

static bool make_record(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    *out = pl_record_of(&vm->values, vm->at->keys, (size_t)count);
    memcpy(out->record->fields, args, (size_t)count * sizeof *args);
    return true;
}

static bool check_assigned(pl_vm *vm, pl_scope s, const pl_instruction *at)
{
    return s.registers[at->a].kind != PL_UNSET ||
           pl_vm_fail(vm, "'%s' is read before it has been assigned", at->node->text.at);
}

#define THEN_NEXT(done) ((done) ? at + 1 : NULL)

QUICK pl_instruction *perform(pl_vm *vm, pl_scope *in, pl_instruction *at)
{
    pl_scope s = *in;
    switch (at->action) {
    case PL_DO_MOVE:
        copy(&s.registers[at->result], pl_scope_input(s, at->a));
        return at + 1;
    case PL_DO_CHECK:
        return THEN_NEXT(check_assigned(vm, s, at));
    case PL_DO_TRAINING:
    case PL_DO_EPOCH:
        return THEN_NEXT(call_native(vm, s, get_setting));
    case PL_DO_SEQUENCE:
        s.registers[at->result] = make_sequence(vm, s, at, (uint32_t)at->what);
        s.registers[at->result].excess = (int16_t)(at->what == PL_SLICE ? pl_written_bounds(at->inputs) : PL_WRITTEN);
        return at + 1;
    case PL_DO_RECORD:
        return THEN_NEXT(call_native(vm, s, make_record));
    case PL_DO_UNPACK:
        return THEN_NEXT(unpack(vm, s, at));
    case PL_DO_FIELD:
        return THEN_NEXT(get_field(vm, s, at));
    case PL_DO_INDEX:
        return THEN_NEXT(get_item(vm, s, at));
    case PL_DO_SLICE:
        return THEN_NEXT(call_native(vm, s, pl_vm_slice));
    case PL_DO_INDEX_AXES:
        return THEN_NEXT(call_native(vm, s, pl_vm_index));
    case PL_DO_ADD:
        return THEN_NEXT(calculate(vm, s, at, PL_DO_ADD));
    case PL_DO_SUBTRACT:
        return THEN_NEXT(calculate(vm, s, at, PL_DO_SUBTRACT));
    case PL_DO_MULTIPLY:
        return THEN_NEXT(calculate(vm, s, at, PL_DO_MULTIPLY));
    case PL_DO_EQUAL:
        return compare(vm, s, at, PL_DO_EQUAL);
    case PL_DO_NOT_EQUAL:
        return compare(vm, s, at, PL_DO_NOT_EQUAL);
    case PL_DO_LESS:
        return compare(vm, s, at, PL_DO_LESS);
    case PL_DO_LESS_EQUAL:
        return compare(vm, s, at, PL_DO_LESS_EQUAL);
    case PL_DO_GREATER:
        return compare(vm, s, at, PL_DO_GREATER);
    case PL_DO_GREATER_EQUAL:
        return compare(vm, s, at, PL_DO_GREATER_EQUAL);
    case PL_DO_APPEND:
        return THEN_NEXT(call_native(vm, s, append));
    case PL_DO_JUMP:
        return at + at->jump;
    case PL_DO_BRANCH:
        return branch(vm, s, at);
    case PL_DO_SHORTCUT:
        return shortcut(vm, s, at);
    case PL_DO_WHILE:
        return count_round(vm) ? at + at->jump : NULL;
    case PL_DO_EACH:
    case PL_DO_RANGE:
        return THEN_NEXT(begin_loop(vm, s, at));
    case PL_DO_NEXT:
        return next_item(vm, s, at);
    case PL_DO_MARK:
        s.registers[at->result] = (pl_value){.length = (uint32_t)vm->gathered.count};
        return at + 1;
    case PL_DO_GATHER:
        copy(pl_extend(&vm->gathered, 1), pl_scope_input(s, at->a));
        return at + 1;
    case PL_DO_GATHERED:
        return THEN_NEXT(end_comprehension(vm, s, at));
    case PL_DO_DEF:
        return call_def(vm, in, at);
    case PL_DO_RETURN:
    case PL_DO_RETURN_TUPLE:
        if (vm->frames.count)
            return return_to_caller(vm, in, at);
        vm->returned = returned(vm, s, at);
        vm->stop = PL_VM_DONE;
        return NULL;
    case PL_DO_CELL:
        return call_cell(vm, s, at);
    case PL_DO_LEN:
        return THEN_NEXT(get_length(vm, s, at));
    case PL_DO_INT:
        return THEN_NEXT(get_int(vm, s, at));
    case PL_DO_FUNCTION:
        return THEN_NEXT(call_native(vm, s, at->native));
    case PL_DO_EMIT:
        return THEN_NEXT(emit(vm, s, at));
    case PL_DO_DEBUG:
        s.registers[at->result] = (pl_value){.kind = PL_NULL};
        if (vm->options.mode == PL_VM_COLLECT)
            return at + at->jump;
        pl_vm_debug_begin(vm);
        return at + 1;
    case PL_DO_ASSUME:
        return pl_is_tensor(*pl_scope_input(s, at->a)) ? at + 1 : branch(vm, s, at);
    case PL_DO_END_DEBUG:
        return THEN_NEXT(pl_vm_debug_end(vm));
    default:
        return THEN_NEXT(call_native(vm, s, pl_vm_operator));
    }
}

pl_vm_status pl_vm_run(pl_vm *vm, pl_error *err)
{
    vm->err = err;
    vm->stop = PL_VM_FAILED;
    vm->located = false;
    vm->parts.count = vm->operands.count = 0; /* a pause may have left an expression unfinished */
    vm->terms = 0;
    pl_scope s = {vm->registers.at + vm->base, vm->tracer->constants.at};
    for (pl_instruction *at = vm->at; at; at = perform(vm, &s, at))
        vm->at = at;
    return vm->stop;
}
