#include "model/lang/model.h"

#include "base/dim.h"
#include "model/lang/constant.h"
#include "model/lang/suggest.h"
#include "model/lang/syntax.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    /* Stand-ins are larger than a layer's width, yet three of them times such a width still fit 64 bits. They are far
     * apart, so that one plus a width is not another. */
    FIRST_STAND_IN = 70001,
    STAND_IN_GAP = 4099,
    ALIGNMENT = 16, /* floats in a cache line */
};
static const int64_t most_weights = (int64_t)1 << 32;

static int64_t prime_from(int64_t number)
{
    for (int64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            number++;
            divisor = 1;
        }
    }
    return number;
}

static bool choose_init(const pl_model *model, pl_param *param, pl_error *err)
{
    static const struct {
        const char *name;
        pl_init init;
        int32_t arguments;
        double value;
    } forms[] = {{"zeros", PL_INIT_CONSTANT, 0, 0},    {"ones", PL_INIT_CONSTANT, 0, 1},
                 {"constant", PL_INIT_CONSTANT, 1, 0}, {"uniform", PL_INIT_UNIFORM, 1, 0},
                 {"normal", PL_INIT_NORMAL, 1, 0},     {"glorot", PL_INIT_GLOROT, 0, 0}};
    const pl_node *node = param->initial;
    param->init = param->shape.rank < 2 ? PL_INIT_CONSTANT : PL_INIT_GLOROT;
    if (!node)
        return true;
    for (size_t i = 0; i < PL_COUNT(forms); i++) {
        bool is_word = node->kind == PL_NODE_NAME || node->kind == PL_NODE_CALL;
        if (!is_word || !pl_str_is(node->text, forms[i].name) || node->count != forms[i].arguments)
            continue;
        param->init = forms[i].init;
        param->init_value = forms[i].value;
        if (node->count && !pl_constant_number(model, node->child[0], &param->init_value, err))
            return false;
        if (param->init != PL_INIT_CONSTANT && param->init_value < 0)
            return pl_fail_at(err, &model->source, node->at, "the spread of %s() cannot be negative", forms[i].name);
        return !model->bound || fabs(param->init_value) <= FLT_MAX ||
               pl_fail_at(err, &model->source, node->at, "this is too large for a 32-bit float");
    }
    return pl_fail_at(err, &model->source, node->at,
                      "expected zeros, ones, constant(x), uniform(a), normal(s) or glorot");
}

/* The vocabulary that is written as `words` or `len(words)`, or -1. */
static int32_t vocab_of_size(const pl_model *model, const pl_node *size)
{
    if (size->kind == PL_NODE_CALL && pl_str_is(size->text, "len"))
        size = size->child[0];
    return size->kind == PL_NODE_NAME ? pl_model_index(model, PL_IS_VOCAB, size->text) : -1;
}

static bool size_params(pl_model *model, pl_error *err)
{
    model->weight_count = 0;
    pl_each(param, &model->params) {
        if (!pl_constant_shape(model, param->sizes, &param->shape, err) || !choose_init(model, param, err))
            return false;
        for (int axis = 0; axis < PL_MAX_RANK; axis++)
            param->axis_vocab[axis] = axis < param->shape.rank ? vocab_of_size(model, param->sizes->child[axis]) : -1;
        param->offset = model->weight_count;
        if (model->bound)
            model->weight_count += PL_ROUND_UP(pl_shape_size(&param->shape), ALIGNMENT);
        if (model->weight_count > most_weights)
            return pl_fail_at(err, &model->source, param->at, "with '%s', the model has more than 2^32 weights",
                              param->name);
    }
    return true;
}

pl_model *pl_model_load(const pl_source *source, pl_error *err)
{
    pl_model *model = pl_new(pl_model, 1);
    pl_source_copy(&model->source, source);
    pl_syntax syntax = {0};
    bool ok = pl_parse(&model->source, &model->storage, &syntax, err) && pl_declare(model, &syntax, err);
    pl_syntax_free(&syntax);
    model->bound = !model->vocabs.count;
    for (size_t i = 0; i < model->vocabs.count; i++)
        model->vocabs.at[i].size = prime_from(FIRST_STAND_IN + (int64_t)i * STAND_IN_GAP);
    if (ok && size_params(model, err))
        return model;
    pl_model_free(model);
    return NULL;
}

bool pl_model_bind(pl_model *model, const pl_names *vocabs, pl_error *err)
{
    model->bound = true;
    for (size_t i = 0; i < model->vocabs.count; i++) {
        pl_vocab *vocab = &model->vocabs.at[i];
        vocab->entries = &vocabs[i];
        vocab->size = (int64_t)vocabs[i].names.count;
        if (vocab->size > PL_MAX_VOCAB)
            return pl_fail_at(err, &model->source, vocab->at,
                              "'%s' has %" PRId64 " entries, and the most is %d; limit it with 'max' or 'min'",
                              vocab->name, vocab->size, PL_MAX_VOCAB);
    }
    return size_params(model, err);
}

void pl_model_free(pl_model *model)
{
    if (!model)
        return;
    pl_each(vocab, &model->vocabs) {
        pl_release(&vocab->required);
        pl_names_free(&vocab->given);
    }
    pl_each(cell, &model->cells) {
        pl_release(&cell->arguments);
        pl_release(&cell->sizes);
    }
    pl_each(def, &model->defs)
        pl_release(&def->arguments);
    pl_release(&model->constants);
    pl_release(&model->vocabs);
    pl_release(&model->params);
    pl_release(&model->cells);
    pl_release(&model->defs);
    pl_release(&model->outputs);
    pl_release(&model->metrics);
    pl_release(&model->scores);
    pl_release(&model->symbols);
    pl_names_free(&model->names);
    pl_arena_free(&model->storage);
    pl_source_free(&model->source);
    free(model);
}

pl_symbol pl_model_find(const pl_model *model, pl_str name)
{
    int32_t number = pl_names_find(&model->names, name);
    return number < 0 ? (pl_symbol){PL_UNDECLARED, -1} : model->symbols.at[number];
}

int32_t pl_model_index(const pl_model *model, pl_declared what, pl_str name)
{
    pl_symbol symbol = pl_model_find(model, name);
    return symbol.what == what ? symbol.index : -1;
}

bool pl_model_constant(const pl_model *model, pl_str name, pl_value *value)
{
    pl_symbol symbol = pl_model_find(model, name);
    if (symbol.what == PL_IS_CONSTANT)
        *value = model->constants.at[symbol.index].content;
    else if (symbol.what == PL_UNDECLARED && (pl_str_is(name, "pi") || pl_str_is(name, "inf")))
        *value = pl_number(pl_str_is(name, "pi") ? M_PI : INFINITY);
    else
        return false;
    return true;
}

void pl_model_suggest(const pl_model *model, pl_str name, pl_error *err)
{
    pl_suggestion near = {.typed = name};
    pl_suggest_offer_all(&near, &model->names);
    pl_suggest_tell(&near, err);
}

bool pl_model_size_unknown(const pl_model *model, int64_t size)
{
    if (model->bound || pl_dim_is_free(size) || size <= FIRST_STAND_IN - STAND_IN_GAP)
        return false;
    pl_each(constant, &model->constants)
        if (pl_constant_equal(constant->content, pl_number((double)size)))
            return false;
    return true;
}

/* An unknown size is shown as a product of vocabularies, or as one plus or minus a little, where it is one. */
static void put_fixed_size(pl_bytes *out, const pl_model *model, int64_t size)
{
    for (size_t i = 0; i < model->vocabs.count && pl_model_size_unknown(model, size); i++) {
        const pl_vocab *vocab = &model->vocabs.at[i];
        int64_t over = size - vocab->size;
        if (size % vocab->size && imaxabs(over) > STAND_IN_GAP / 4)
            continue;
        if (over && size % vocab->size == 0) {
            put_fixed_size(out, model, size / vocab->size);
            pl_printf(out, " * ");
        }
        pl_printf(out, "%s", vocab->name);
        if (size % vocab->size)
            pl_printf(out, " %c %jd", over < 0 ? '-' : '+', imaxabs(over));
        return;
    }
    pl_printf(out, "%" PRId64, size);
}

void pl_model_put_size(pl_bytes *out, const pl_model *model, int64_t size, const char *const *names)
{
    static const char *const letters[PL_MAX_FREE_SIZES] = {"n", "m", "p", "q", "r", "s", "t", "u"};
    bool first = true;
    for (int k = 0; k < PL_MAX_FREE_SIZES; k++) {
        int64_t times = pl_dim_coefficient(size, k);
        if (!times)
            continue;
        pl_printf(out, "%s", times < 0 ? (first ? "-" : " - ") : first ? "" : " + ");
        if (imaxabs(times) > 1)
            pl_printf(out, "%jd * ", imaxabs(times));
        pl_printf(out, "%s", names && names[k] ? names[k] : letters[k]);
        first = false;
    }
    int64_t constant = pl_dim_constant(size);
    if (!first && constant)
        pl_printf(out, " %c ", constant < 0 ? '-' : '+');
    if (first || constant)
        put_fixed_size(out, model, first ? constant : imaxabs(constant));
}

void pl_model_put_named_shape(pl_bytes *out, const pl_model *model, const pl_shape *shape, const char *const *names)
{
    pl_printf(out, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        pl_printf(out, "%s", axis ? ", " : "");
        pl_model_put_size(out, model, shape->dim[axis], names);
    }
    pl_printf(out, "]");
}

void pl_model_put_shape(pl_bytes *out, const pl_model *model, const pl_shape *shape)
{
    pl_model_put_named_shape(out, model, shape, NULL);
}
