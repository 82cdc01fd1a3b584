/* Calls of cells: their arguments, their results and their grad clauses. */
#include "model/cell/compiler.h"

static void open_frame(pl_compiler *c, const pl_function *cell, const pl_term *arguments, const pl_term *sizes,
                       bool constants_only)
{
    pl_frame *frame = pl_take(&c->arena, pl_frame, 1);
    *frame = (pl_frame){.cell = cell, .called_at = c->program->at, .caller = c->frame};
    for (size_t i = 0; i < cell->sizes.count; i++)
        pl_scope_set(c, &frame->scope, pl_str_of(cell->sizes.at[i].name), sizes[i]);
    for (size_t i = 0; i < cell->arguments.count; i++)
        if (!constants_only || cell->arguments.at[i].kind == PL_ARG_CONST)
            pl_scope_set(c, &frame->scope, pl_str_of(cell->arguments.at[i].name), arguments[i]);
    c->frame = frame;
}

static void close_frame(pl_compiler *c)
{
    c->program->at = c->frame->called_at;
    c->frame = c->frame->caller;
}

pl_axes *pl_declared_axes(pl_compiler *c, const pl_function *cell, const pl_term *arguments, const pl_term *sizes)
{
    pl_axes *axes = pl_take_zeroed(&c->arena, pl_axes, cell->arguments.count);
    open_frame(c, cell, arguments, sizes, true);
    for (size_t i = 0; i < cell->arguments.count; i++) {
        const pl_argument *argument = &cell->arguments.at[i];
        c->program->at = argument->at;
        if (argument->shape)
            axes[i] = pl_as_axes(c, pl_evaluate(c, argument->shape), NULL);
    }
    close_frame(c);
    return axes;
}

/* The argument's length on the first axis that is declared as this size, or NULL if only ZEROs have such an axis. */
static pl_term find_size(pl_compiler *c, const pl_function *cell, const char *name, const pl_term *arguments)
{
    for (size_t i = 0; i < cell->arguments.count; i++) {
        const pl_node *declared = cell->arguments.at[i].shape;
        for (int axis = 0; declared && axis < declared->count && !arguments[i]->open; axis++) {
            const pl_node *size = declared->child[axis];
            if (size->kind != PL_NODE_NAME || !pl_str_is(size->text, name))
                continue;
            if (pl_rank(arguments[i]) != declared->count)
                pl_reject(c, "%s takes %d ax%cs as '%s', not %s", cell->name, declared->count,
                          declared->count == 1 ? 'i' : 'e', cell->arguments.at[i].name, pl_show(c, arguments[i]));
            return pl_term_length(c, arguments[i], axis);
        }
    }
    return NULL;
}

static const pl_term *find_sizes(pl_compiler *c, const pl_function *cell, const pl_term *arguments)
{
    pl_term *sizes = pl_take(&c->arena, pl_term, cell->sizes.count);
    for (size_t i = 0; i < cell->sizes.count; i++) {
        const char *name = cell->sizes.at[i].name;
        sizes[i] = find_size(c, cell, name, arguments);
        if (!sizes[i])
            sizes[i] = pl_term_size(c, pl_next_free_axis(c));
        int size = pl_sole_size(sizes[i]->as_size);
        if (size >= 0 && !c->size_names[size] && !c->frame)
            c->size_names[size] = name;
    }
    return sizes;
}

static _Noreturn void reject_argument(pl_compiler *c, const pl_function *cell, int i, const pl_axes *axes,
                                      pl_term given)
{
    const pl_argument *argument = &cell->arguments.at[i];
    const char *kind = argument->kind == PL_ARG_INT     ? "int"
                       : argument->kind == PL_ARG_VOCAB ? c->model->vocabs.at[argument->vocab].name
                                                        : "";
    const char *wanted = axes->shape.rank               ? pl_phrase(c, "%s%s", kind, pl_shape_phrase(c, &axes->shape))
                         : argument->kind == PL_ARG_INT ? "an int"
                         : *kind                        ? pl_phrase(c, "an entry of %s", kind)
                                                        : "a scalar";
    pl_reject(c, "%s takes %s as '%s', not %s", cell->name, wanted, argument->name, pl_show(c, given));
}

/* What the body sees of an argument that is not `const`. */
static pl_term typed_argument(pl_compiler *c, const pl_function *cell, int i, pl_term given, const pl_axes *axes)
{
    const pl_argument *argument = &cell->arguments.at[i];
    bool is_float = argument->kind == PL_ARG_TENSOR;
    if (!is_float)
        pl_need_if_const(c, given);
    if (argument->kind == PL_ARG_VOCAB && !(given->open && axes->shape.rank))
        given = pl_as_entry(c, given, argument->vocab);
    if (pl_is_number(given) && !axes->shape.rank && (is_float || given->wholeness != PL_REAL))
        return argument->kind == PL_ARG_VOCAB ? given : pl_term_number(c, given->number);
    if (given->kind == PL_TERM_TENSOR || pl_is_sequence(given))
        given = pl_fit(c, pl_as_tensor(c, given), axes);
    if (given->kind != PL_TERM_TENSOR || !pl_same_shape(c, &given->axes.shape, &axes->shape))
        reject_argument(c, cell, i, axes, given);
    struct pl_term *seen = pl_term_tensor(c, is_float ? pl_unchecked(c, given)->ref : given->ref, axes);
    seen->late = given->late;
    if (is_float)
        return seen;
    if (given->wholeness != PL_WHOLE)
        seen->ref = pl_ir_stop(c->program, given->ref);
    seen->wholeness = PL_WHOLE;
    seen->vocab = argument->vocab;
    seen->operand = given->operand;
    seen->from_start = given->from_start || given->operand >= 0;
    seen->as_size = given->as_size;
    return seen;
}

/* Moves each named argument to its place. */
static void order_arguments(pl_compiler *c, const pl_function *cell, pl_term *arguments, int32_t count)
{
    if ((size_t)count != cell->arguments.count)
        pl_reject(c, "%s takes %zu argument%s, not %d", cell->name, cell->arguments.count,
                  cell->arguments.count == 1 ? "" : "s", count);
    for (int i = 0; i < count; i++) {
        const char *name = cell->arguments.at[i].name;
        int j = i;
        while (j < count && arguments[j]->kind == PL_TERM_KEYWORD && !pl_str_is(arguments[j]->text, name))
            j++;
        if (j == count)
            pl_reject(c, "%s lacks its argument '%s'", cell->name, name);
        pl_term found = arguments[j];
        arguments[j] = arguments[i];
        arguments[i] = found->kind == PL_TERM_KEYWORD ? found->item[0] : found;
    }
}

/* Returns the free sizes. A def may leave a `const` argument to run time, which works unless the body needs it sooner.
 * If it is the size of an axis, it then becomes a free size. */
static const pl_term *check_arguments(pl_compiler *c, const pl_function *cell, pl_term *arguments, int32_t count)
{
    order_arguments(c, cell, arguments, count);
    for (int i = 0; i < count; i++) {
        const pl_argument *argument = &cell->arguments.at[i];
        bool from_def = arguments[i]->operand >= 0 && arguments[i]->wholeness == PL_PLAIN;
        if (argument->kind == PL_ARG_CONST && arguments[i]->ref != PL_NO_REF && !from_def && !arguments[i]->as_size)
            pl_reject(c, "%s takes a constant as '%s', not a computed value", cell->name, argument->name);
        if (argument->kind == PL_ARG_CONST && from_def && !arguments[i]->as_size) {
            struct pl_term *late = pl_term_copy(c, arguments[i]);
            late->late = true;
            arguments[i] = late;
        }
        if (argument->free && pl_is_sequence(arguments[i]))
            arguments[i] = argument->kind == PL_ARG_VOCAB ? pl_as_entry(c, arguments[i], argument->vocab)
                                                          : pl_as_tensor(c, arguments[i]);
    }
    const pl_term *sizes = find_sizes(c, cell, arguments);
    for (int i = 0; i < count && !c->frame; i++) {
        bool left_open = cell->arguments.at[i].kind == PL_ARG_CONST && arguments[i]->operand >= 0;
        pl_term size = left_open ? find_size(c, cell, cell->arguments.at[i].name, arguments) : NULL;
        arguments[i] = size ? size : arguments[i];
    }
    const pl_axes *axes = pl_declared_axes(c, cell, arguments, sizes);
    for (int i = 0; i < count; i++)
        if (cell->arguments.at[i].kind != PL_ARG_CONST)
            arguments[i] = typed_argument(c, cell, i, arguments[i], &axes[i]);
    return sizes;
}

/* A list of numbers is a tensor, as it is in a def. */
static bool is_several(pl_term value)
{
    bool several = value->kind == PL_TERM_TUPLE;
    for (int i = 0; value->kind == PL_TERM_LIST && i < value->count; i++)
        several |= pl_rank(value->item[i]) > 0;
    return several;
}

pl_term pl_as_results(pl_compiler *c, pl_term value)
{
    if (!is_several(value))
        return pl_as_tensor(c, value);
    pl_term *tensors = pl_take(&c->arena, pl_term, value->count);
    for (int i = 0; i < value->count; i++) {
        if (value->item[i]->kind == PL_TERM_TUPLE)
            pl_reject(c, "a cell returns tensors to a def, not a tuple inside a tuple");
        tensors[i] = pl_as_tensor(c, value->item[i]);
    }
    return pl_term_group(c, PL_TERM_TUPLE, tensors, value->count);
}

/* Names a seed for each float result. Returns them by result, with PL_NO_REF for the others. */
static pl_ref *seed_results(pl_compiler *c, const pl_function *cell, const pl_term *results, int count)
{
    const pl_node *names = cell->grad_names;
    pl_ref *seeds = pl_take(&c->arena, pl_ref, count);
    int floats = 0;
    for (int i = 0; i < count; i++) {
        seeds[i] =
            results[i]->wholeness == PL_WHOLE ? PL_NO_REF : pl_tensor_seed(c->program, results[i]->axes.shape).ref;
        if (seeds[i] != PL_NO_REF && floats++ < names->count)
            pl_assign(c, names->child[floats - 1], pl_term_tensor(c, seeds[i], &results[i]->axes));
    }
    if (floats != names->count)
        pl_reject(c, "grad takes a gradient for each float result of %s: %d, not %d", cell->name, floats, names->count);
    return seeds;
}

static pl_ref gradient_for(pl_compiler *c, const char *name, pl_term argument, pl_term given)
{
    if (given->kind == PL_TERM_NULL || pl_is_number(given))
        return pl_term_filled(c, given->number, &argument->axes)->ref;
    given = pl_as_tensor(c, given);
    if (pl_rank(given) && !pl_shape_equal(&given->axes.shape, &argument->axes.shape))
        pl_reject(c, "the gradient of '%s' must be %s, not %s", name, pl_show(c, argument), pl_show(c, given));
    return pl_broadcast(c, given, &argument->axes)->ref;
}

static pl_ref make_rule(pl_compiler *c, int32_t index, const pl_term *arguments)
{
    const pl_function *cell = &c->model->cells.at[index];
    int64_t prints = c->prints;
    pl_term given = pl_execute(c, cell->grad_body);
    c->program->at = cell->grad_names->at;
    if (c->prints != prints)
        pl_reject(c, "a grad clause cannot print");
    int floats = 0;
    pl_each(argument, &cell->arguments)
        floats += argument->kind == PL_ARG_TENSOR;
    bool several = given && (given->kind == PL_TERM_TUPLE || (given->kind == PL_TERM_LIST && floats > 1));
    int count = several ? given->count : given != NULL;
    if (!floats)
        return pl_ir_rule(c->program, index, NULL, NULL, 0);
    if (count != floats || !given)
        pl_reject(c, "grad must return a gradient for each float argument of %s: %d, not %d", cell->name, floats,
                  count);
    pl_ref *refs = pl_take(&c->arena, pl_ref, 2 * floats);
    for (size_t i = 0, done = 0; i < cell->arguments.count; i++) {
        if (cell->arguments.at[i].kind != PL_ARG_TENSOR)
            continue;
        pl_term argument = pl_as_tensor(c, arguments[i]);
        refs[done] = argument->ref;
        refs[floats + done] =
            gradient_for(c, cell->arguments.at[i].name, argument, several ? given->item[done] : given);
        done++;
    }
    return pl_ir_rule(c->program, index, refs, refs + floats, floats);
}

static pl_term apply_grad_clause(pl_compiler *c, int32_t index, const pl_term *arguments, pl_term value)
{
    const pl_function *cell = &c->model->cells.at[index];
    value = pl_as_results(c, value);
    bool tuple = value->kind == PL_TERM_TUPLE;
    const pl_term *results = tuple ? value->item : &value;
    int count = tuple ? value->count : 1;
    c->program->at = cell->grad_names->at;
    const pl_ref *seeds = seed_results(c, cell, results, count);
    pl_ref rule = make_rule(c, index, arguments);
    pl_term *ruled = pl_take(&c->arena, pl_term, count);
    for (int i = 0; i < count; i++) {
        pl_term y = results[i];
        ruled[i] =
            seeds[i] == PL_NO_REF ? y : pl_term_tensor(c, pl_ir_ruled(c->program, y->ref, rule, seeds[i]), &y->axes);
    }
    return tuple ? pl_term_group(c, PL_TERM_TUPLE, ruled, count) : ruled[0];
}

pl_term pl_inline_cell(pl_compiler *c, int32_t index, pl_term *arguments, int32_t count)
{
    const pl_function *cell = &c->model->cells.at[index];
    for (const pl_frame *frame = c->frame; frame; frame = frame->caller)
        if (frame->cell == cell)
            pl_reject(c, "the cell %s calls itself; only a def can recurse", cell->name);
    open_frame(c, cell, arguments, check_arguments(c, cell, arguments, count), false);
    pl_asserts_begin(c);
    pl_term value = pl_execute(c, cell->body);
    if (!value) {
        c->program->at = cell->at;
        pl_reject(c, "the cell %s ends without a `return`", cell->name);
    }
    if (cell->grad_body)
        value = apply_grad_clause(c, index, arguments, value);
    close_frame(c);
    return value;
}
