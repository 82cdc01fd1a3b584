#include "model/lang/constant.h"

#include <errno.h>
#include <math.h>

#define FAIL(node, ...) pl_fail_at(e->err, &e->model->source, (node)->at, __VA_ARGS__)

/* Lists share their items, so without these a few lines could describe more than memory holds. */
enum { MOST_ITEMS = 1 << 16, DEEPEST_LIST = 16 };

typedef struct {
    const pl_model *model;
    pl_arena *arena;
    pl_error *err;
    const pl_constant *locals; /* only a formula has these */
    size_t local_count;
} evaluator;

static bool evaluate(evaluator *e, const pl_node *node, pl_value *value);

static double same(double x)
{
    return x;
}

static const struct {
    const char *name;
    double (*of_one)(double);
    double (*of_two)(double, double);
} functions[] = {
    {"abs", fabs, NULL},   {"ceil", ceil, NULL},    {"cos", cos, NULL},   {"exp", exp, NULL},
    {"float", same, NULL}, {"floor", floor, NULL},  {"int", trunc, NULL}, {"log", log, NULL},
    {"sin", sin, NULL},    {"sqrt", sqrt, NULL},    {"tanh", tanh, NULL}, {"pow", NULL, pow},
    {"max", NULL, fmax},   {"maximum", NULL, fmax}, {"min", NULL, fmin},  {"minimum", NULL, fmin},
};

bool pl_constant_binary(pl_str op, double a, double b, double *value)
{
    double rest = fmod(a, b);
    rest += rest != 0 && (rest < 0) != (b < 0) ? b : 0;
    const struct {
        const char *name;
        double value;
    } results[] = {
        {"+", a + b},   {"-", a - b},      {"*", a * b},   {"/", a / b},   {"//", round((a - rest) / b)},
        {"%", rest},    {"**", pow(a, b)}, {"==", a == b}, {"!=", a != b}, {"<", a < b},
        {"<=", a <= b}, {">", a > b},      {">=", a >= b},
    };
    for (size_t i = 0; i < PL_COUNT(results); i++) {
        if (pl_str_is(op, results[i].name)) {
            *value = results[i].value;
            return true;
        }
    }
    return false;
}

pl_value pl_written_number(const pl_node *node)
{
    bool is_long = node->number >= 0x1p53 && node->number <= 0x1p64 && node->text.at &&
                   strspn(node->text.at, "0123456789") == node->text.length;
    errno = 0;
    uint64_t whole = is_long ? strtoull(node->text.at, NULL, 10) : 0;
    return is_long && !errno ? pl_unsigned(whole) : pl_number(node->number);
}

static bool as_whole(pl_value value, __int128 *whole)
{
    if ((value.kind != PL_NUMBER && value.kind != PL_BOOL) || !(fabs(value.number) <= 0x1p64) ||
        value.number != floor(value.number))
        return false;
    *whole = (__int128)value.number + value.excess;
    return true;
}

bool pl_make_exact(pl_str op, pl_value left, pl_value right, pl_value *result, pl_error *err)
{
    __int128 a, b, whole = 1;
    if (pl_str_is(op, "%") && left.kind == PL_NUMBER && isfinite(left.number) && fabs(left.number) > 0x1p64)
        return pl_fail(err, "%g is past 2^64, so it has lost the digits that '%%' needs", left.number);
    if (!as_whole(left, &a) || !as_whole(right, &b) || !(fabs(result->number) <= 0x1p64))
        return true;
    if (pl_str_is(op, "+") || pl_str_is(op, "-"))
        whole = *op.at == '+' ? a + b : a - b;
    else if (pl_str_is(op, "*"))
        whole = a * b;
    else if (pl_str_is(op, "%") || pl_str_is(op, "//"))
        whole = *op.at == '%' ? (a % b + b) % b : (a - (a % b + b) % b) / b;
    else if (pl_str_is(op, "**") && b >= 0 && b <= 64)
        while (b--)
            whole *= a;
    else
        return true;
    result->number = (double)whole;
    result->excess = (int16_t)(whole - (__int128)result->number);
    return true;
}

bool pl_constant_equal(pl_value a, pl_value b)
{
    if (a.kind != b.kind || a.kind == PL_NUMBER)
        return a.kind == b.kind && a.number == b.number;
    if (a.kind == PL_STRING)
        return pl_str_equal(pl_value_text(a), pl_value_text(b));
    bool equal = a.length == b.length;
    for (uint32_t i = 0; equal && i < a.length; i++)
        equal = pl_constant_equal(a.items[i], b.items[i]);
    return equal;
}

static bool is_true(pl_value value)
{
    return value.kind == PL_NUMBER ? value.number != 0 : value.length;
}

static bool number_of(evaluator *e, const pl_node *node, double *number)
{
    pl_value value;
    if (!evaluate(e, node, &value))
        return false;
    *number = value.number;
    return value.kind == PL_NUMBER ||
           FAIL(node, "expected a number, not a %s", value.kind == PL_STRING ? "string" : "list");
}

/* Only `inf` itself may be infinite: arithmetic that gives it is a mistake. */
static bool finite_result(evaluator *e, const pl_node *node, double number, pl_value *value)
{
    *value = pl_number(number);
    return isfinite(number) || e->locals || FAIL(node, "this has no finite value");
}

static bool name_value(evaluator *e, const pl_node *node, pl_value *value)
{
    for (size_t i = 0; i < e->local_count; i++) {
        if (pl_str_is(node->text, e->locals[i].name)) {
            *value = e->locals[i].content;
            return true;
        }
    }
    if (pl_model_constant(e->model, node->text, value))
        return true;
    int32_t index = pl_model_index(e->model, PL_IS_VOCAB, node->text);
    if (index < 0) {
        pl_error_set(e->err, "there is no constant or vocabulary named '%s'", node->text.at);
        pl_model_suggest(e->model, node->text, e->err);
        pl_source_locate(&e->model->source, node->at, e->err);
        return false;
    }
    const pl_vocab *vocab = &e->model->vocabs.at[index];
    *value = pl_number((double)vocab->size);
    if (vocab->size)
        return true;
    if (vocab->entries)
        return FAIL(node, "the vocabulary '%s' is empty: no example gave it a string (has the data no labels?)",
                    vocab->name);
    return FAIL(
        node, "a constant cannot depend on the size of '%s', which only data can tell; write the size where it is used",
        vocab->name);
}

static bool length_value(evaluator *e, const pl_node *node, pl_value *value)
{
    if (!evaluate(e, node, value))
        return false;
    if (value->kind == PL_NUMBER)
        return (node->kind == PL_NODE_NAME && pl_model_index(e->model, PL_IS_VOCAB, node->text) >= 0) ||
               FAIL(node, "expected a list, a string or a vocabulary's name in len()");
    uint32_t length = value->length;
    for (uint32_t i = 0; value->kind == PL_STRING && i < value->length; i++)
        length -= pl_continues_character(value->text[i]);
    *value = pl_number(length);
    return true;
}

static bool call_value(evaluator *e, const pl_node *node, pl_value *value)
{
    if (pl_str_is(node->text, "len") && node->count == 1)
        return length_value(e, node->child[0], value);
    for (size_t i = 0; i < PL_COUNT(functions); i++) {
        if (!pl_str_is(node->text, functions[i].name))
            continue;
        int wanted = functions[i].of_one ? 1 : 2;
        if (node->count != wanted)
            return FAIL(node, "%s() takes %s here", functions[i].name, wanted == 1 ? "one number" : "two numbers");
        double x[2] = {0};
        for (int k = 0; k < wanted; k++)
            if (!number_of(e, node->child[k], &x[k]))
                return false;
        return finite_result(e, node, functions[i].of_one ? functions[i].of_one(x[0]) : functions[i].of_two(x[0], x[1]),
                             value);
    }
    return FAIL(node, "%s() cannot be used in a constant or a size", node->text.at);
}

/* Takes the value's items and bytes from `*room`. */
static bool fits(pl_value value, int depth, int64_t *room)
{
    *room -= value.kind == PL_NUMBER ? 0 : value.length;
    bool ok = *room >= 0 && depth <= DEEPEST_LIST;
    for (uint32_t i = 0; ok && pl_has_parts(value) && i < value.length; i++)
        ok = fits(value.items[i], depth + 1, room);
    return ok;
}

static bool fail_too_large(evaluator *e, const pl_node *node)
{
    return FAIL(node, "a constant holds at most %d items and bytes, in lists %d deep", MOST_ITEMS, DEEPEST_LIST);
}

static bool check_size(evaluator *e, const pl_node *node, pl_value value)
{
    return fits(value, 0, &(int64_t){MOST_ITEMS}) || fail_too_large(e, node);
}

static bool list_value(evaluator *e, const pl_node *node, pl_value *value)
{
    *value = pl_list(e->arena, (size_t)node->count);
    value->kind = node->kind == PL_NODE_LIST ? PL_LIST : PL_TUPLE;
    for (int32_t i = 0; i < node->count; i++)
        if (!evaluate(e, node->child[i], &value->items[i]))
            return false;
    return check_size(e, node, *value);
}

/* `times` copies of the string or list `a`, and then the items of `b`. */
static bool join(evaluator *e, const pl_node *node, pl_value a, double times, pl_value b, pl_value *value)
{
    if (times * a.length > MOST_ITEMS)
        return fail_too_large(e, node);
    size_t unit = a.kind == PL_STRING ? 1 : sizeof(pl_value);
    size_t copies = a.length && times > 0 ? (size_t)times : 0;
    size_t length = copies * a.length + b.length;
    char *joined = pl_arena_zeroed(e->arena, (length + 1) * unit);
    for (size_t i = 0; i < copies; i++)
        memcpy(joined + i * a.length * unit, a.object, a.length * unit);
    if (b.length)
        memcpy(joined + copies * a.length * unit, b.object, b.length * unit);
    *value = (pl_value){.kind = a.kind, .length = (uint32_t)length, .object = joined};
    return check_size(e, node, *value);
}

static bool apply(evaluator *e, const pl_node *node, pl_value a, pl_value b, pl_value *value)
{
    pl_str op = node->text;
    double number;
    if (a.kind == PL_NUMBER && b.kind == PL_NUMBER && pl_constant_binary(op, a.number, b.number, &number))
        return finite_result(e, node, number, value) &&
               (e->locals || fabs(a.number) + fabs(b.number) + fabs(number) < 0x1p53 ||
                pl_make_exact(op, a, b, value, e->err) ||
                (pl_source_locate(&e->model->source, node->at, e->err), false));
    if (pl_str_is(op, "==") || pl_str_is(op, "!=")) {
        *value = pl_number(pl_constant_equal(a, b) == pl_str_is(op, "=="));
        return true;
    }
    if ((pl_str_is(op, "in") || pl_str_is(op, "not in")) && pl_has_parts(b)) {
        bool found = false;
        for (uint32_t i = 0; i < b.length; i++)
            found |= pl_constant_equal(a, b.items[i]);
        *value = pl_number(found == pl_str_is(op, "in"));
        return true;
    }
    if (pl_str_is(op, "+") && a.kind == b.kind)
        return join(e, node, a, 1, b, value);
    if (pl_str_is(op, "*") && a.kind == PL_NUMBER)
        return apply(e, node, b, a, value);
    if (pl_str_is(op, "*") && b.kind == PL_NUMBER && b.number == floor(b.number))
        return join(e, node, a, b.number, (pl_value){0}, value);
    return FAIL(node, "'%s' cannot be used on these in a constant or a size", op.at);
}

static bool binary_value(evaluator *e, const pl_node *node, pl_value *value)
{
    if (!evaluate(e, node->child[0], value))
        return false;
    bool is_or = pl_str_is(node->text, "or");
    if (is_or || pl_str_is(node->text, "and"))
        return is_true(*value) == is_or || evaluate(e, node->child[1], value);
    pl_value right;
    return evaluate(e, node->child[1], &right) && apply(e, node, *value, right, value);
}

static bool item_value(evaluator *e, const pl_node *node, pl_value *value)
{
    pl_value list;
    double index;
    if (!evaluate(e, node->child[0], &list) || !number_of(e, node->child[1], &index))
        return false;
    if (!pl_has_parts(list) || node->count != 2)
        return FAIL(node, "in a constant or a size, only a list can be indexed, and by one number");
    if (index != floor(index) || index < -(double)list.length || index >= list.length)
        return FAIL(node, "index %g is out of range for a list of %u", index, list.length);
    *value = list.items[(size_t)(index < 0 ? index + list.length : index)];
    return true;
}

static bool unary_value(evaluator *e, const pl_node *node, pl_value *value)
{
    double number = 0;
    bool is_not = pl_str_is(node->text, "not");
    if (!(is_not ? evaluate(e, node->child[0], value) : number_of(e, node->child[0], &number)))
        return false;
    *value = pl_number(is_not ? !is_true(*value) : 0 - number);
    return true;
}

static bool evaluate(evaluator *e, const pl_node *node, pl_value *value)
{
    switch (node->kind) {
    case PL_NODE_BOOL:
    case PL_NODE_NUMBER:
        *value = pl_written_number(node);
        return true;
    case PL_NODE_STRING:
        *value = pl_string(node->text);
        return true;
    case PL_NODE_LIST:
    case PL_NODE_TUPLE:
        return list_value(e, node, value);
    case PL_NODE_NAME:
        return name_value(e, node, value);
    case PL_NODE_CALL:
        return call_value(e, node, value);
    case PL_NODE_INDEX:
        return item_value(e, node, value);
    case PL_NODE_BINARY:
        return binary_value(e, node, value);
    case PL_NODE_UNARY:
        return unary_value(e, node, value);
    case PL_NODE_CHOICE:
        return evaluate(e, node->child[0], value) && evaluate(e, node->child[is_true(*value) ? 1 : 2], value);
    default:
        return FAIL(node, "expected a number, a string, a list, or arithmetic on constants");
    }
}

bool pl_constant_value(const pl_model *model, const pl_node *node, pl_arena *arena, pl_value *value, pl_error *err)
{
    return evaluate(&(evaluator){model, arena, err, NULL, 0}, node, value);
}

bool pl_constant_formula(const pl_model *model, const pl_node *node, const pl_constant *locals, size_t count,
                         double *number, pl_error *err)
{
    pl_arena scratch = {0};
    bool ok = number_of(&(evaluator){model, &scratch, err, locals, count}, node, number);
    pl_arena_free(&scratch);
    return ok;
}

bool pl_constant_number(const pl_model *model, const pl_node *node, double *number, pl_error *err)
{
    return pl_constant_formula(model, node, NULL, 0, number, err);
}

bool pl_constant_size(const pl_model *model, const pl_node *node, int64_t *size, pl_error *err)
{
    double value;
    if (!pl_constant_number(model, node, &value, err))
        return false;
    if (value < 1 || value != floor(value))
        return pl_fail_at(err, &model->source, node->at, "expected a whole number, at least 1, but this is %.15g",
                          value);
    if (value > 0x1p53)
        return pl_fail_at(err, &model->source, node->at, "%g is too large for a size", value);
    *size = (int64_t)value;
    return true;
}

bool pl_constant_shape(const pl_model *model, const pl_node *sizes, pl_shape *shape, pl_error *err)
{
    *shape = (pl_shape){.rank = sizes->count};
    double numbers = 1;
    for (int32_t axis = 0; axis < sizes->count; axis++) {
        if (!pl_constant_size(model, sizes->child[axis], &shape->dim[axis], err))
            return false;
        numbers *= (double)shape->dim[axis];
    }
    return numbers <= 0x1p60 || pl_fail_at(err, &model->source, sizes->at, "this shape holds too many numbers");
}
