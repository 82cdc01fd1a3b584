/* Calls of operators and functions on tensors: which of their arguments are operands, and which are compiled in. */
#include "batch/vm/builder.h"

#include <math.h>

enum { MOST_ZEROS = 1 << 24 }; /* in a literal */

bool pl_build_word(pl_vm *vm, pl_value value, int32_t vocab)
{
    if (value.kind == PL_NUMBER && value.origin == PL_WAS_INDEX && !pl_vm_entry_text(vm, vocab, value.number, &value))
        return false;
    return pl_build_value(vm, value);
}

static __attribute__((noinline)) bool add_keyword(pl_vm *vm, pl_str name, pl_value value)
{
    size_t first = vm->parts.count;
    bool may_be_input = pl_origin_of(value) || pl_is_sequence(value); /* compiled in, it would get no gradient */
    bool operand =
        pl_is_tensor(value) || (may_be_input && pl_builtin_takes_operand(vm->tracer->registry, vm->at->builtin, name));
    return pl_build_static(vm, pl_string(name)) && (operand ? pl_build_value(vm, value) : pl_build_static(vm, value)) &&
           pl_build_group(vm, PL_FORM_KEYWORD, 0, first);
}

static bool is_named(const pl_instruction *at, const char *const *names)
{
    while (at->action == PL_DO_FUNCTION && *names && !pl_str_is(at->node->text, *names))
        names++;
    return at->action == PL_DO_FUNCTION && *names;
}
#define IS_NAMED(at, ...) is_named(at, (const char *const[]){__VA_ARGS__, NULL})

static bool has_free_length(const pl_vm *vm, pl_value tensor, double length)
{
    const pl_type *type = pl_is_tensor(tensor) ? pl_vm_type(vm, tensor) : NULL;
    for (int axis = 0; type && axis < type->shape.rank; axis++)
        if (type->free >> axis & 1 && (double)type->shape.dim[axis] == length)
            return true;
    return false;
}

/* Whether the argument is a length that may differ from example to example, and need not be compiled in. */
static __attribute__((noinline)) bool is_free_size(const pl_vm *vm, const pl_value *args, int position)
{
    const pl_instruction *at = vm->at;
    double size = args[position].number;
    if (at->action != PL_DO_FUNCTION || at->inputs[position] < 0 ||
        !(size >= 0 && size <= PL_LARGEST_INDEX && size == floor(size)))
        return false;
    if (IS_NAMED(at, "reshape"))
        return has_free_length(vm, args[0], size);
    return IS_NAMED(at, "zeros", "ones", "noise", "arange") ||
           (position == 2 &&
            IS_NAMED(at, "segment_sum", "segment_mean", "segment_max", "segment_min", "segment_softmax"));
}

/* Elsewhere a single number is broadcast, or is what is wanted. */
static bool wants_vector(const pl_instruction *at, int position)
{
    if (at->action != PL_DO_FUNCTION)
        return at->action == PL_DO_MATMUL;
    pl_str name = at->node->text;
    return at->native == pl_vm_joined || pl_str_is(name, "dot") || (!position && !pl_str_is(name, "one_hot"));
}

static bool add_argument(pl_vm *vm, const pl_value *args, int position)
{
    pl_value value = args[position];
    const pl_instruction *at = vm->at;
    if (position >= at->positional)
        return add_keyword(vm, at->node->child[position]->text, value);
    if (at->action != PL_DO_FUNCTION && pl_is_tensor(value)) /* the commonest case: an operator's operand */
        return pl_build_value(vm, value);
    if (value.kind == PL_NUMBER && is_free_size(vm, args, position))
        return pl_build_size(vm, (int64_t)value.number);
    /* A number that is written in the model is the same in every call, so compiling it in splits no batch. */
    bool written = value.kind == PL_NUMBER && at->inputs[position] < 0;
    if (written || pl_builtin_is_static(vm->tracer->registry, at->builtin, position))
        return pl_build_static(vm, value);
    if (pl_is_open_number(value) && (value.number != 0 || at->action == PL_DO_FUNCTION) && !wants_vector(at, position))
        value.origin &= ~PL_OPEN;
    return pl_build_value(vm, value);
}

/* Whether the result depends on how many numbers the open value `args[0]` stands for, and nothing here tells. */
static __attribute__((noinline)) bool needs_shape(const pl_vm *vm, const pl_value *args, int count)
{
    const pl_instruction *at = vm->at;
    if (args[0].kind == PL_LAZY && !pl_vm_type(vm, args[0])->size) /* an empty slice */
        return false;
    if (at->action == PL_DO_MATMUL || IS_NAMED(at, "dot"))
        return count == 2 && pl_vm_is_open(vm, args[1]) && !pl_is_open_zero(args[0]) && !pl_is_open_zero(args[1]);
    if (IS_NAMED(at, "sum", "cumsum"))
        return !pl_is_open_zero(args[0]);
    bool joined = args[0].kind == PL_LAZY && pl_vm_type(vm, args[0])->shape.rank;
    return IS_NAMED(at, "softmax", "log_softmax", "logsumexp", "outer", "argsort", "topk") ||
           (joined && (at->builtin == vm->tracer->index_builtin ||
                       IS_NAMED(at, "split", "layer_norm", "argmax", "argmin", "var", "std")));
}

bool pl_build_end_builtin(pl_vm *vm, pl_build_mark mark, const pl_value *args, int count, pl_value *out)
{
    if (count && pl_vm_is_open(vm, args[0]) && needs_shape(vm, args, count))
        return pl_vm_lacks_shape(vm);
    if (!pl_build_group(vm, PL_FORM_BUILTIN, vm->at->builtin, mark.parts))
        return false;
    pl_build_used(vm, args, count);
    return pl_build_end(vm, mark, vm->at->keep, out);
}

bool pl_vm_apply(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    if (vm->at->builtin < 0)
        return pl_vm_fail(vm, "%s needs a list, not %s", vm->at->node->text.at, pl_kind_name(args[0]));
    pl_build_mark mark = pl_build_begin(vm);
    for (int i = 0; i < count; i++)
        if (!add_argument(vm, args, i))
            return false;
    return pl_build_end_builtin(vm, mark, args, count, out);
}

bool pl_vm_apply_to_operands(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    pl_build_mark mark = pl_build_begin(vm);
    for (int i = 0; i < count; i++)
        if (!pl_build_value(vm, args[i]))
            return false;
    return pl_build_end_builtin(vm, mark, args, count, out);
}

static int compare_numbers(const void *a, const void *b)
{
    const pl_value *x = a, *y = b;
    return x->number == y->number ? x->excess - y->excess : x->number < y->number ? -1 : 1;
}

/* Plain numbers that float32 would round become their ranks, which it keeps apart. */
static bool keep_order(pl_vm *vm, pl_value *list)
{
    bool rounds = false;
    for (const pl_value *item = list->items; item < list->items + list->length; item++) {
        if (!pl_is_number(*item))
            return true;
        rounds |= !isnan(item->number) && ((float)item->number != item->number || item->excess);
    }
    pl_value sorted, ranks;
    if (!rounds || !pl_vm_list(vm, list->length, &sorted) || !pl_vm_list(vm, list->length, &ranks))
        return !rounds;
    size_t count = 0;
    for (const pl_value *item = list->items; item < list->items + list->length; item++)
        if (!isnan(item->number))
            sorted.items[count++] = *item;
    qsort(sorted.items, count, sizeof(pl_value), compare_numbers);
    for (uint32_t i = 0; i < list->length; i++) { /* equal keys take the same path, and so find the same place */
        const pl_value *found = bsearch(&list->items[i], sorted.items, count, sizeof(pl_value), compare_numbers);
        ranks.items[i] = pl_number(found ? (double)(found - sorted.items) : NAN);
    }
    *list = ranks;
    return true;
}

/* So that the next function works across the rows too. For single numbers a vector does as well. */
static bool keep_a_list(pl_vm *vm, pl_value *tensor)
{
    return !pl_is_tensor(*tensor) || pl_vm_type(vm, *tensor)->shape.rank < 2 || pl_vm_rows(vm, *tensor, tensor);
}

bool pl_vm_across(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    const pl_instruction *at = vm->at;
    bool of_list = count && pl_is_sequence(args[0]);
    if (of_list && IS_NAMED(at, "argmax", "argmin", "argsort") && !keep_order(vm, args))
        return false;
    of_list &= at->positional <= 1 || (at->positional == 2 && IS_NAMED(at, "topk"));
    for (int i = at->positional; of_list && i < count; i++)
        of_list = !pl_str_is(at->node->child[i]->text, "axis");
    if (!of_list)
        return pl_vm_apply(vm, args, count, out);
    if (!args[0].length && IS_NAMED(at, "log_softmax", "cumsum", "sort", "argsort")) {
        *out = args[0];
        return true;
    }
    pl_build_mark mark = pl_build_begin(vm);
    for (int i = 0; i < count; i++)
        if (!add_argument(vm, args, i))
            return false;
    if (!add_keyword(vm, pl_str_of("axis"), pl_number(0)) || !pl_build_end_builtin(vm, mark, args, count, out))
        return false;
    if (IS_NAMED(at, "topk") && out->kind == PL_TUPLE)
        return keep_a_list(vm, &out->items[0]) && keep_a_list(vm, &out->items[1]);
    return !IS_NAMED(at, "log_softmax", "cumsum", "sort", "argsort") || keep_a_list(vm, out);
}

/* On plain numbers a pointwise function is worked out at once. */
static bool apply_to_any(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    bool clips = count == 3 && pl_str_is(vm->at->node->text, "clip");
    bool plain = (vm->at->what >= 0 || clips) && vm->at->positional == count;
    for (int i = 0; plain && i < count; i++)
        plain = pl_is_numeric(args[i]) && !pl_is_tensor(args[i]);
    if (!plain)
        return pl_vm_apply(vm, args, count, out);
    double x[3] = {0};
    for (int i = 0; i < count; i++)
        if (!pl_vm_number(vm, args[i], "an argument", &x[i]))
            return false;
    *out = pl_number(clips ? pl_fn_value(PL_FN_minimum, pl_fn_value(PL_FN_maximum, x[0], x[1], 0), x[2], 0)
                           : pl_fn_value((pl_fn)vm->at->what, x[0], x[1], x[2]));
    if (clips)
        out->origin = pl_origin_of(args[fmax(x[0], x[1]) > x[2] ? 2 : x[0] < x[1]]);
    else
        out->origin = pl_vm_derive_function(vm, (pl_fn)vm->at->what, args, x, out->number);
    *out = pl_derived(*out, args, (size_t)count);
    if (args[0].kind == PL_NUMBER && isfinite(x[0]) && fabs(out->number) == fabs(x[0])) /* as from abs or floor */
        out->excess = (int16_t)(out->number == x[0] ? args[0].excess : -args[0].excess);
    return true;
}

/* Joins any number of tensors of any lengths by way of their rows, which needs no recipe for their number. */
static bool concat_rows(pl_vm *vm, pl_value list, pl_value *out)
{
    pl_value all = pl_list(&vm->values, 0);
    for (uint32_t i = 0; i < list.length; i++) {
        pl_value rows;
        if (!pl_vm_rows(vm, list.items[i], &rows) || !pl_vm_join(vm, all, rows, &all))
            return false;
    }
    *out = list.items[0];
    return !all.length || pl_vm_force(vm, all, out);
}

static bool stack_nothing(pl_vm *vm, int32_t item_type, pl_value *out)
{
    const pl_type *item = vm->tracer->registry->types.at[item_type];
    pl_shape shape = {.rank = item->shape.rank + 1};
    if (shape.rank > PL_MAX_RANK)
        return pl_vm_fail(vm, "a tensor has at most %d axes", PL_MAX_RANK);
    memcpy(shape.dim + 1, item->shape.dim, (size_t)item->shape.rank * sizeof *shape.dim);
    *out = pl_vm_zeros_of(vm, &shape, item->vocab, 1);
    return true;
}

/* For concat and stack, a list that stands alone holds the pieces. */
bool pl_vm_joined(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    pl_shape shape;
    bool listed = vm->at->positional && pl_is_sequence(args[0]);
    bool with_axis = listed && vm->at->positional == 2 && args[1].kind == PL_NUMBER && !pl_vm_is_data(args[0], &shape);
    listed &= vm->at->positional == 1 || with_axis;
    pl_value pieces =
        listed ? args[0] : (pl_value){.kind = PL_TUPLE, .length = (uint32_t)vm->at->positional, .items = args};
    bool stacks = vm->at->builtin == vm->tracer->stack_builtin;
    if (stacks && count == 1 && pl_item_type(pieces) >= 0)
        return stack_nothing(vm, pl_item_type(pieces), out);
    if (listed && (pl_vm_is_padding(pieces) || !pieces.length)) {
        *out = pl_open_zero();
        return true;
    }
    uint32_t with_free_rows = 0;
    bool has_lists = false;
    bool has_free = false;
    for (const pl_value *piece = pieces.items; piece < pieces.items + pieces.length; piece++) {
        uint8_t free = pl_is_tensor(*piece) ? pl_vm_type(vm, *piece)->free : 0;
        with_free_rows += free & 1;
        has_free |= free != 0;
        has_lists |= pl_is_sequence(*piece);
    }
    if (count == 1 && !pl_is_written(pieces) && (stacks || with_free_rows == pieces.length))
        return stacks ? pl_vm_force(vm, pieces, out) : concat_rows(vm, pieces, out);
    pl_build_mark mark = pl_build_begin(vm);
    bool ok = !listed || pl_build_items(vm, pieces);
    for (int i = listed; ok && i < count; i++)
        ok = add_argument(vm, args, i);
    /* Lists of numbers that are joined to fixed tensors are features, whose number does not change. */
    return ok && (has_free || !has_lists || pl_build_fix(vm, mark.parts)) &&
           pl_build_end_builtin(vm, mark, args, count, out);
}

static bool is_plain_shape(const pl_value *sizes, size_t count, pl_shape *shape)
{
    double total = 1;
    *shape = (pl_shape){.rank = (int64_t)count};
    for (size_t i = 0; i < count; i++) {
        if (i == PL_MAX_RANK || sizes[i].kind != PL_NUMBER)
            return false;
        double size = sizes[i].number;
        total *= size;
        if (!(size >= 0 && size <= MOST_ZEROS && total <= MOST_ZEROS && size == floor(size)))
            return false;
        shape->dim[i] = (int64_t)size;
    }
    return true;
}

/* A tensor without numbers has none in any shape. Its sizes alone cannot say what -1 stands for, and 0 always fits. */
static bool reshape(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    bool listed = count == 2 && pl_is_sequence(args[1]);
    size_t rank = listed ? args[1].length : (size_t)count - 1;
    if (!count || !pl_is_tensor(args[0]) || pl_vm_type(vm, args[0])->size || rank > PL_MAX_RANK)
        return pl_vm_apply(vm, args, count, out);
    pl_value sizes[PL_MAX_RANK];
    uint8_t free = 0;
    for (size_t i = 0; i < rank; i++) {
        sizes[i] = listed ? args[1].items[i] : args[1 + i];
        if (sizes[i].kind == PL_NUMBER && (sizes[i].number == -1 || sizes[i].number == 0)) {
            sizes[i].number = 0;
            free |= (uint8_t)(1 << i);
        }
    }
    pl_shape shape;
    if (!free || !is_plain_shape(sizes, rank, &shape))
        return pl_vm_apply(vm, args, count, out);
    *out = pl_vm_zeros_of(vm, &shape, -1, free);
    return true;
}

pl_native *pl_vm_tensor_function(const pl_instruction *at)
{
    if (IS_NAMED(at, "log_softmax", "logsumexp", "argmax", "argmin", "var", "std", "cumsum", "sort", "argsort", "topk"))
        return pl_vm_across;
    return IS_NAMED(at, "reshape") ? reshape : apply_to_any;
}

/* Sizes that are not known yet, or are wrong, are left to the compiler of cells. */
bool pl_vm_zeros(pl_vm *vm, pl_value *args, int count, pl_value *out)
{
    pl_shape shape;
    bool listed = count == 1 && pl_is_sequence(args[0]);
    if (vm->at->positional != count ||
        !is_plain_shape(listed ? args[0].items : args, listed ? args[0].length : (size_t)count, &shape))
        return pl_vm_apply(vm, args, count, out);
    uint8_t free = 0;
    for (int i = 0; i < count && !listed; i++)
        free |= (uint8_t)((vm->at->inputs[i] >= 0) << i);
    *out = pl_vm_zeros_of(vm, &shape, -1, free);
    return true;
}

bool pl_vm_close(pl_vm *vm, pl_value open, int32_t type, pl_value *tensor)
{
    if (!vm->tracer->registry->types.at[type]->shape.rank)
        return pl_vm_force(vm, open, tensor);
    if (pl_is_open_zero(open)) {
        *tensor = pl_vm_zero(vm, type);
        return true;
    }
    pl_build_mark mark = pl_build_begin(vm);
    int32_t slot;
    if (!pl_build_value(vm, open) || !pl_build_value(vm, pl_vm_zero(vm, type)) ||
        !pl_build_group(vm, PL_FORM_BUILTIN, vm->tracer->add_builtin, mark.parts) || !pl_build_call(vm, mark, &slot))
        return false;
    *tensor = pl_vm_tensor(vm, slot);
    return true;
}
