/* Every operator and function on tensors, for cells and defs alike, and how arguments reach them. */
#include "model/cell/builtins.h"
#include "model/cell/registry.h"
#include "model/lang/suggest.h"

#include <ctype.h>

enum { MAX_PARAMETERS = 4, FROM_FIRST = ~0, SECOND = 1 << 1, THIRD = 1 << 2, FROM_SECOND = ~1 };

typedef struct {
    const char *name;
    pl_builtin_function *function;
    int variant;
    int required;
    const char *parameters[MAX_PARAMETERS]; /* "*" gathers the remaining unnamed arguments in a list */
    int static_positions;                   /* a bit for each; the last stands for all later ones too */
} builtin;

#define UNARY(name, function, variant)       \
    {                                        \
        name, function, variant, 1, {"x"}, 0 \
    }
#define BINARY(name, function, variant)           \
    {                                             \
        name, function, variant, 2, {"x", "y"}, 0 \
    }
#define POINTWISE(name) UNARY(#name, pl_do_map, PL_FN_##name)
#define REDUCTION(name, variant)                                               \
    {                                                                          \
        name, pl_do_reduce, variant, 1, {"x", "axis", "keepdims"}, FROM_SECOND \
    }
#define BY_GROUPS(name, function, variant)                      \
    {                                                           \
        name, function, variant, 3, {"x", "groups", "n"}, THIRD \
    }

static const builtin builtins[] = {
    BINARY("+", pl_do_add, PL_FN_add),
    BINARY("-", pl_do_map, PL_FN_subtract),
    BINARY("*", pl_do_multiply, PL_FN_multiply),
    BINARY("/", pl_do_map, PL_FN_divide),
    BINARY("//", pl_do_floor_divide, PL_FN_floor_divide),
    BINARY("%", pl_do_remainder, PL_FN_fmod),
    BINARY("**", pl_do_map, PL_FN_pow),
    BINARY("@", pl_do_matmul, false),
    BINARY("==", pl_do_equal, PL_FN_equal),
    BINARY("!=", pl_do_equal, PL_FN_not_equal),
    BINARY("<", pl_do_map, PL_FN_less),
    BINARY("<=", pl_do_map, PL_FN_less_equal),
    BINARY(">", pl_do_swapped, PL_FN_less),
    BINARY(">=", pl_do_swapped, PL_FN_less_equal),
    BINARY("in", pl_do_in, true),
    BINARY("not in", pl_do_in, false),
    BINARY("and", pl_do_logic, false),
    BINARY("or", pl_do_logic, true),
    UNARY("not", pl_do_not, 0),
    UNARY("neg", pl_do_map, PL_FN_negate),
    {"[]", pl_do_index, 0, 1, {"x", "*"}, 0},

    POINTWISE(sigmoid),
    POINTWISE(tanh),
    POINTWISE(relu),
    POINTWISE(softplus),
    POINTWISE(gelu),
    POINTWISE(silu),
    POINTWISE(erf),
    {"leaky_relu", pl_do_leaky_relu, 0, 1, {"x", "slope"}, 0},
    {"elu", pl_do_elu, 0, 1, {"x", "alpha"}, 0},
    POINTWISE(exp),
    POINTWISE(log),
    POINTWISE(sqrt),
    POINTWISE(abs),
    POINTWISE(sin),
    POINTWISE(cos),
    POINTWISE(floor),
    POINTWISE(sign),
    UNARY("ceil", pl_do_ceil, 0),
    BINARY("pow", pl_do_map, PL_FN_pow),
    BINARY("minimum", pl_do_map, PL_FN_minimum),
    BINARY("maximum", pl_do_map, PL_FN_maximum),
    {"where", pl_do_map, PL_FN_where, 3, {"condition", "x", "y"}, 0},
    {"clip", pl_do_clip, 0, 1, {"x", "min", "max"}, 0},
    UNARY("int", pl_do_int, 0),
    UNARY("float", pl_do_float, 0),
    UNARY("stop_gradient", pl_do_stop, 0),

    {"concat", pl_do_concat, 0, 0, {"*", "axis"}, 0},
    {"stack", pl_do_stack, 0, 0, {"*", "axis"}, 0},
    {"split", pl_do_split, 0, 2, {"x", "parts", "axis"}, FROM_SECOND},
    {"reshape", pl_do_reshape, 0, 1, {"x", "*"}, FROM_SECOND},
    {"transpose", pl_do_transpose, 0, 1, {"x", "*"}, FROM_SECOND},
    {"zeros", pl_do_fill, 0, 0, {"*"}, FROM_FIRST},
    {"ones", pl_do_fill, 1, 0, {"*"}, FROM_FIRST},
    {"one_hot", pl_do_one_hot, 0, 2, {"k", "n"}, SECOND},
    {"arange", pl_do_arange, 0, 1, {"start", "stop", "step"}, FROM_FIRST},

    REDUCTION("sum", PL_REDUCE_SUM),
    REDUCTION("mean", PL_REDUCE_MEAN),
    REDUCTION("argmax", PL_REDUCE_ARGMAX),
    REDUCTION("argmin", PL_REDUCE_ARGMIN),
    {"max", pl_do_extreme, PL_REDUCE_MAX, 0, {"*", "axis", "keepdims"}, FROM_SECOND},
    {"min", pl_do_extreme, PL_REDUCE_MIN, 0, {"*", "axis", "keepdims"}, FROM_SECOND},
    {"var", pl_do_variance, false, 1, {"x", "axis", "keepdims", "ddof"}, FROM_SECOND},
    {"std", pl_do_variance, true, 1, {"x", "axis", "keepdims", "ddof"}, FROM_SECOND},
    {"cumsum", pl_do_cumsum, 0, 1, {"x", "axis"}, SECOND},
    {"topk", pl_do_topk, 0, 2, {"x", "k", "axis"}, FROM_SECOND},
    {"sort", pl_do_sort, true, 1, {"x", "axis", "descending"}, FROM_SECOND},
    {"argsort", pl_do_sort, false, 1, {"x", "axis", "descending"}, FROM_SECOND},
    BY_GROUPS("segment_sum", pl_do_segment_reduce, PL_REDUCE_SUM),
    BY_GROUPS("segment_mean", pl_do_segment_reduce, PL_REDUCE_MEAN),
    BY_GROUPS("segment_max", pl_do_segment_reduce, PL_REDUCE_MAX),
    BY_GROUPS("segment_min", pl_do_segment_reduce, PL_REDUCE_MIN),
    BY_GROUPS("segment_softmax", pl_do_segment_softmax, 0),
    BINARY("dot", pl_do_matmul, true),
    BINARY("outer", pl_do_outer, 0),
    {"softmax", pl_do_softmax, false, 1, {"x", "axis"}, SECOND},
    {"log_softmax", pl_do_softmax, true, 1, {"x", "axis"}, SECOND},
    {"logsumexp", pl_do_logsumexp, 0, 1, {"x", "axis", "keepdims"}, FROM_SECOND},
    {"cross_entropy", pl_do_cross_entropy, 0, 2, {"logits", "k"}, 0},
    {"binary_cross_entropy", pl_do_binary_cross_entropy, 0, 2, {"logits", "y"}, 0},
    {"layer_norm", pl_do_layer_norm, 0, 1, {"x", "gain", "bias", "eps"}, 0},

    {"dropout", pl_do_dropout, 0, 2, {"x", "p", "mask"}, THIRD},
    {"sample", pl_do_sample, 0, 1, {"logits"}, 0},
    {"noise", pl_do_noise, 0, 0, {"*"}, FROM_FIRST},

    UNARY("len", pl_do_len, 0),
    {"range", pl_do_range, 0, 1, {"start", "stop", "step"}, FROM_FIRST},
    {"zip", pl_do_zip, 0, 0, {"*"}, 0},
    {"enumerate", pl_do_enumerate, 0, 1, {"x", "start"}, SECOND},
    UNARY("reversed", pl_do_reversed, 0),
};

/* The operations of plug-ins are numbered after the table. */
enum { BUILTIN_COUNT = PL_COUNT(builtins) };

const char *pl_builtin_name(int32_t number)
{
    return number < BUILTIN_COUNT ? builtins[number].name : pl_plugin_at(number - BUILTIN_COUNT)->name;
}

int32_t pl_builtin_among(pl_str name, int32_t plugin_count)
{
    for (int32_t number = BUILTIN_COUNT + plugin_count; number--;) /* a plug-in's operations hide the table's */
        if (pl_str_is(name, pl_builtin_name(number)))
            return number;
    return -1;
}

int32_t pl_builtin_find(const pl_registry *registry, pl_str name)
{
    return pl_builtin_among(name, registry->state->plugin_count);
}

bool pl_builtin_is_static(const pl_registry *registry, int32_t number, int position)
{
    (void)registry;
    return number < BUILTIN_COUNT && (unsigned)builtins[number].static_positions >> PL_MIN(position, 31) & 1;
}

static int parameter_named(const builtin *called, pl_str name)
{
    for (int i = 0; i < MAX_PARAMETERS && called->parameters[i]; i++)
        if (pl_str_is(name, called->parameters[i]))
            return i;
    return -1;
}

bool pl_builtin_takes_operand(const pl_registry *registry, int32_t number, pl_str keyword)
{
    int position = number < BUILTIN_COUNT ? parameter_named(&builtins[number], keyword) : -1;
    return position >= 0 && !pl_str_is(keyword, "axis") && !pl_builtin_is_static(registry, number, position);
}

static void place_unnamed(pl_compiler *c, const builtin *called, const pl_term *arguments, int count, pl_term *in)
{
    int gather = parameter_named(called, pl_str_of("*"));
    int placed = gather < 0 ? count : PL_MIN(count, gather);
    for (int i = 0; i < placed; i++) {
        if (i == MAX_PARAMETERS || !called->parameters[i])
            pl_reject(c, "%s takes at most %d argument%s, not %d", called->name, i, i == 1 ? "" : "s", count);
        in[i] = arguments[i];
    }
    if (gather >= 0)
        in[gather] = pl_term_group(c, PL_TERM_LIST, arguments + placed, count - placed);
}

static void place_named(pl_compiler *c, const builtin *called, pl_term keyword, pl_term *in)
{
    int place = keyword->kind == PL_TERM_KEYWORD ? parameter_named(called, keyword->text) : -1;
    if (place < 0)
        pl_reject(c, "%s has no argument named '%.*s'", called->name, PL_STR_ARG(keyword->text));
    if (in[place])
        pl_reject(c, "%s is given its argument '%s' twice", called->name, called->parameters[place]);
    in[place] = keyword->item[0];
}

pl_term pl_call_builtin(pl_compiler *c, int32_t number, const pl_term *arguments, int32_t count)
{
    if (number >= BUILTIN_COUNT)
        return pl_call_plugin(c, pl_plugin_at(number - BUILTIN_COUNT), arguments, count);
    const builtin *called = &builtins[number];
    pl_term in[MAX_PARAMETERS] = {0};
    int unnamed = 0;
    while (unnamed < count && arguments[unnamed]->kind != PL_TERM_KEYWORD)
        unnamed++;
    place_unnamed(c, called, arguments, unnamed, in);
    for (int i = unnamed; i < count; i++)
        place_named(c, called, arguments[i], in);
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        if (i < called->required && !in[i])
            pl_reject(c, "%s lacks its argument '%s'", called->name, called->parameters[i]);
        if (i >= called->required && in[i] && in[i]->kind == PL_TERM_NULL)
            in[i] = NULL;
    }
    return called->function(c, in, called->variant);
}

void pl_reject_unknown(pl_compiler *c, const char *what, pl_str name, const char *advice)
{
    pl_suggestion near = {.typed = name};
    for (int i = 0; c->frame && i < c->frame->scope.count; i++)
        pl_suggest_offer(&near, c->frame->scope.at[i].name);
    pl_suggest_offer_all(&near, &c->model->names);
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (isalpha((unsigned char)builtins[i].name[0]))
            pl_suggest_offer(&near, pl_str_of(builtins[i].name));
    pl_error_set(c->err, "unknown %s '%s'", what, name.at);
    pl_suggest_tell(&near, c->err);
    pl_reject(c, "%s%s", c->err->text, near.best.length ? "" : advice);
}

pl_term pl_call_named(pl_compiler *c, const char *name, const pl_term *arguments, int32_t count)
{
    return pl_call_builtin(c, pl_builtin_find(c->registry, pl_str_of(name)), arguments, count);
}
