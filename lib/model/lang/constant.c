#include "model/lang/constant.h"

#include <math.h>

#define FAIL(node, ...) pl_fail_at(err, &scope->model->source, (node)->at, __VA_ARGS__)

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
    const pl_constant results[] = {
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

static bool vocab_size(const pl_constant_scope *scope, const pl_node *node, const pl_vocab *vocab, double *value,
                       pl_error *err)
{
    *value = (double)vocab->size;
    if (vocab->size)
        return true;
    if (vocab->entries)
        return FAIL(node, "the vocabulary '%s' is empty: no example gave it a string (has the data no labels?)",
                    vocab->name);
    return FAIL(
        node, "a constant cannot depend on the size of '%s', which only data can tell; write the size where it is used",
        vocab->name);
}

static bool name_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err)
{
    for (size_t i = scope->local_count; i--;) {
        if (pl_str_is(node->text, scope->locals[i].name)) {
            *value = scope->locals[i].value;
            return true;
        }
    }
    const pl_model *model = scope->model;
    pl_symbol symbol = pl_model_find(model, node->text);
    if (symbol.what == PL_IS_VOCAB)
        return vocab_size(scope, node, &model->vocabs.at[symbol.index], value, err);
    if (symbol.what == PL_IS_CONSTANT) {
        *value = model->constants.at[symbol.index].value;
        return true;
    }
    pl_error_set(err, "there is no constant or vocabulary named '%s'", node->text.at);
    pl_model_suggest(model, node->text, err);
    pl_source_locate(&model->source, node->at, err);
    return false;
}

static bool call_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err)
{
    if (pl_str_is(node->text, "len")) {
        const pl_node *name = node->count == 1 ? node->child[0] : node;
        if (name->kind != PL_NODE_NAME || pl_model_find(scope->model, name->text).what != PL_IS_VOCAB)
            return FAIL(name, "expected a vocabulary's name in len()");
        return name_value(scope, name, value, err);
    }
    for (size_t i = 0; i < PL_COUNT(functions); i++) {
        if (!pl_str_is(node->text, functions[i].name))
            continue;
        int wanted = functions[i].of_one ? 1 : 2;
        if (node->count != wanted)
            return FAIL(node, "%s() takes %s here", functions[i].name, wanted == 1 ? "one number" : "two numbers");
        double numbers[2] = {0};
        for (int k = 0; k < wanted; k++)
            if (!pl_constant_value(scope, node->child[k], &numbers[k], err))
                return false;
        *value = functions[i].of_one ? functions[i].of_one(numbers[0]) : functions[i].of_two(numbers[0], numbers[1]);
        return true;
    }
    return FAIL(node, "%s() cannot be used in a constant or a size", node->text.at);
}

static bool binary_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err)
{
    if (!pl_constant_value(scope, node->child[0], value, err))
        return false;
    bool is_or = pl_str_is(node->text, "or");
    if (is_or || pl_str_is(node->text, "and"))
        return (*value != 0) == is_or || pl_constant_value(scope, node->child[1], value, err);
    double right;
    if (!pl_constant_value(scope, node->child[1], &right, err))
        return false;
    return pl_constant_binary(node->text, *value, right, value) ||
           FAIL(node, "'%s' cannot be used in a constant or a size", node->text.at);
}

static bool any_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err)
{
    switch (node->kind) {
    case PL_NODE_BOOL:
    case PL_NODE_NUMBER:
        *value = node->number;
        return true;
    case PL_NODE_NAME:
        return name_value(scope, node, value, err);
    case PL_NODE_CALL:
        return call_value(scope, node, value, err);
    case PL_NODE_BINARY:
        return binary_value(scope, node, value, err);
    case PL_NODE_UNARY:
        if (!pl_constant_value(scope, node->child[0], value, err))
            return false;
        *value = pl_str_is(node->text, "not") ? *value == 0 : 0 - *value;
        return true;
    case PL_NODE_CHOICE:
        return pl_constant_value(scope, node->child[0], value, err) &&
               pl_constant_value(scope, node->child[*value != 0 ? 1 : 2], value, err);
    default:
        return FAIL(node, "expected a number, or arithmetic on constants");
    }
}

bool pl_constant_value(const pl_constant_scope *scope, const pl_node *node, double *value, pl_error *err)
{
    return any_value(scope, node, value, err) && (isfinite(*value) || FAIL(node, "this has no finite value"));
}

bool pl_constant_size(const pl_constant_scope *scope, const pl_node *node, int64_t *size, pl_error *err)
{
    double value;
    if (!pl_constant_value(scope, node, &value, err))
        return false;
    if (value < 1 || value != floor(value))
        return FAIL(node, "expected a whole number, at least 1, but this is %.15g", value);
    if (value > 0x1p53)
        return FAIL(node, "%g is too large for a size", value);
    *size = (int64_t)value;
    return true;
}

bool pl_constant_shape(const pl_constant_scope *scope, const pl_node *sizes, pl_shape *shape, pl_error *err)
{
    if (sizes->count > PL_MAX_RANK)
        return FAIL(sizes, "a shape has at most %d sizes", PL_MAX_RANK);
    *shape = (pl_shape){.rank = sizes->count};
    double numbers = 1;
    for (int32_t axis = 0; axis < sizes->count; axis++) {
        if (!pl_constant_size(scope, sizes->child[axis], &shape->dim[axis], err))
            return false;
        numbers *= (double)shape->dim[axis];
    }
    return numbers <= 0x1p60 || FAIL(sizes, "this shape holds too many numbers");
}
