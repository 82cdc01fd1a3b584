/* The programs of segment calls, which work on a def's list of tensors as on one tensor with a free first axis. */
#include "model/cell/builtins.h"
#include "model/cell/registry.h"

#include <math.h>

enum { MAX_TOP = 1 << 20 };

const char *const pl_segment_names[] = {"sum", "mean", "max", "min", "softmax", "top", "stack", "unstack"};

/* The items' fixed last axes are joined, so that items with the most axes leave room for the list's. */
static struct pl_term *list_argument(pl_compiler *c, pl_dim length, const pl_shape *item)
{
    pl_axes axes = {0};
    pl_axes_insert(c, &axes, 0, length, -1);
    int64_t width = 1;
    for (int axis = 0; axis < item->rank; axis++) {
        if (axis < pl_shape_row_axes(item))
            pl_axes_insert(c, &axes, axis + 1, item->dim[axis], -1);
        else
            width *= item->dim[axis];
    }
    if (width > 1)
        pl_axes_insert(c, &axes, (int)axes.shape.rank, width, -1);
    return pl_term_tensor(c, pl_tensor_argument(c->program, axes.shape, true).ref, &axes);
}

/* Places past the list's end give zeros. A score that is NaN comes first, and makes its item NaN. */
static pl_term best_items(pl_compiler *c, pl_term scores, pl_term items, int64_t k)
{
    pl_term places = pl_top_places(c, scores, k);
    pl_term zero = pl_term_number(c, 0);
    pl_term present = pl_binary(c, PL_FN_maximum, places, zero);
    pl_term chosen = pl_take_places(c, scores, 0, present);
    pl_term missing = pl_binary(c, PL_FN_less, places, zero);
    pl_term unfit = pl_binary(c, PL_FN_maximum, missing, pl_binary(c, PL_FN_not_equal, chosen, chosen));
    pl_term filler = pl_map(c, PL_FN_where, missing, zero, pl_term_number(c, NAN));
    while (pl_rank(unfit) < pl_rank(items)) {
        unfit = pl_add_axis(c, unfit, 1);
        filler = pl_add_axis(c, filler, 1);
    }
    return pl_map(c, PL_FN_where, unfit, filler, pl_take_places(c, items, 0, present));
}

static const pl_type *checked_item(pl_compiler *c, const pl_recipe *recipe, int64_t *k)
{
    const char *name = pl_segment_names[recipe->what];
    bool top = recipe->what == PL_SEGMENT_TOP;
    if (recipe->part_count != 1 + top || c->registry->recipes.at[recipe->parts[0]]->form != PL_FORM_OPERAND)
        pl_reject(c, "%s takes a list of tensors", name);
    const pl_recipe *count = c->registry->recipes.at[recipe->parts[top]];
    if (top && (count->form != PL_FORM_NUMBER || !(count->number >= 1 && count->number <= MAX_TOP) ||
                count->number != (int)count->number))
        pl_reject(c, "top keeps a whole number of items, from 1 to %d", MAX_TOP);
    *k = (int64_t)count->number;
    const pl_type *item = c->registry->types.at[c->registry->recipes.at[recipe->parts[0]]->what];
    if (item->kind == PL_TYPE_TEXT || !item->size)
        pl_reject(c, "%s takes a list of tensors, not of %s", name, item->size ? "strings" : "empty lists");
    if (recipe->what == PL_SEGMENT_UNSTACK && !(item->free & 1))
        pl_reject(c, "unstack takes a tensor whose first axis is free");
    return item;
}

pl_term pl_compile_segment(pl_compiler *c, const pl_recipe *recipe)
{
    static const int reductions[PL_SEGMENT_COUNT] = {[PL_SEGMENT_SUM] = PL_REDUCE_SUM,
                                                     [PL_SEGMENT_MEAN] = PL_REDUCE_MEAN,
                                                     [PL_SEGMENT_MAX] = PL_REDUCE_MAX,
                                                     [PL_SEGMENT_MIN] = PL_REDUCE_MIN};
    pl_segment segment = (pl_segment)recipe->what;
    int64_t k;
    const pl_type *type = checked_item(c, recipe, &k);
    pl_dim length = segment == PL_SEGMENT_UNSTACK ? 0 : pl_next_free_axis(c);
    pl_axes axes = pl_operand_axes(c, type);
    struct pl_term *item = pl_term_tensor(c, PL_NO_REF, &axes);
    if (type->kind == PL_TYPE_INDEX && segment != PL_SEGMENT_MEAN && segment != PL_SEGMENT_SOFTMAX) {
        item->wholeness = PL_WHOLE;
        item->vocab = segment >= PL_SEGMENT_TOP ? type->vocab : -1; /* these only move their items */
    }
    c->operands[c->operand_count++] = (pl_operand_rule){.type = pl_type_of(c, item)};
    if (segment == PL_SEGMENT_UNSTACK) {
        pl_tensor_list_result(c->program, pl_tensor_argument(c->program, axes.shape, false));
        item->axes = pl_axes_without(&axes, 0);
        return item;
    }
    pl_term scores = segment == PL_SEGMENT_TOP ? list_argument(c, length, &(pl_shape){0}) : NULL;
    struct pl_term *items = list_argument(c, length, &axes.shape);
    items->wholeness = item->wholeness;
    if (scores) {
        pl_tensor_list_result(c->program, pl_lowered(best_items(c, scores, items, k)));
    } else if (segment == PL_SEGMENT_SOFTMAX) {
        pl_tensor_list_result(c->program,
                              pl_lowered(pl_do_softmax(c, (pl_term[]){items, pl_term_number(c, 0)}, false)));
    } else if (segment == PL_SEGMENT_STACK) {
        pl_push(&c->program->results, items->ref);
        pl_axes_insert(c, &item->axes, 0, length, -1);
    } else {
        pl_push(&c->program->results, pl_reduce(c, reductions[segment], items, 0, false)->ref);
    }
    return item;
}
