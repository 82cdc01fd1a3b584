#include "model/lang/score.h"

#include "model/lang/constant.h"

#include <math.h>

#define FAIL(node, ...) pl_fail_at(r->err, &r->model->source, (node)->at, __VA_ARGS__)

static const struct {
    const char *name, *arguments;
} aggregates[] = {
    [PL_AVERAGE] = {"average", "x"},
    [PL_TOTAL] = {"total", "x"},
    [PL_CORRELATION] = {"correlation", "x, y"},
    [PL_RANK_CORRELATION] = {"rank_correlation", "x, y"},
    [PL_ROC_AUC] = {"roc_auc", "label, score"},
    [PL_MACRO_F1] = {"macro_f1", "label, guess"},
};

typedef struct {
    pl_model *model;
    const pl_node *statement;
    pl_score score;
    int32_t first_metric, emit_count;
    const pl_node **emits; /* a METRIC statement for each argument of an aggregate */
    pl_error *err;
} rewriter;

int pl_aggregate_called(const pl_model *model, const pl_node *node)
{
    if (node->kind != PL_NODE_CALL || pl_model_find(model, node->text).what != PL_UNDECLARED)
        return -1;
    for (int kind = 0; kind < (int)PL_COUNT(aggregates); kind++)
        if (pl_str_is(node->text, aggregates[kind].name))
            return kind;
    return -1;
}

static bool has_aggregate(const pl_model *model, const pl_node *node)
{
    for (int32_t i = 0; i < node->count; i++)
        if (has_aggregate(model, node->child[i]))
            return true;
    return pl_aggregate_called(model, node) >= 0;
}

static pl_node *copy_node(rewriter *r, const pl_node *node)
{
    pl_node *copy = pl_take(&r->model->storage, pl_node, 1);
    *copy = *node;
    copy->child = pl_take(&r->model->storage, const pl_node *, node->count);
    return copy;
}

static void add_emit(rewriter *r, const pl_node *value, pl_str name)
{
    pl_node *emit = copy_node(r, r->statement);
    emit->text = name;
    emit->child[0] = value;
    emit->number = r->first_metric + r->emit_count;
    r->emits[r->emit_count++] = emit;
}

static pl_str next_name(rewriter *r)
{
    pl_bytes text = {0};
    pl_printf(&text, "%s.%d", r->score.name, r->emit_count + 1);
    pl_str name = pl_str_copy(&r->model->storage, (pl_str){text.at, text.count});
    pl_release(&text);
    return name;
}

/* Returns what stands for the aggregate in the formula, once its arguments are emitted from `first` on. */
static const pl_node *add_aggregate(rewriter *r, pl_aggregate_kind kind, int32_t first)
{
    pl_node *name = pl_take(&r->model->storage, pl_node, 1);
    *name = (pl_node){.kind = PL_NODE_NAME, .at = r->statement->at, .text = r->emits[first]->text};
    r->score.aggregates[r->score.count++] = (pl_aggregate){kind, r->first_metric + first};
    return name;
}

static bool take_aggregate(rewriter *r, const pl_node *call, pl_aggregate_kind kind, const pl_node **formula)
{
    int32_t first = r->emit_count;
    if (call->count != 1 + pl_takes_pairs((pl_aggregate){.kind = kind}) ||
        call->child[call->count - 1]->kind == PL_NODE_KEYWORD)
        return FAIL(call, "expected %s(%s)", aggregates[kind].name, aggregates[kind].arguments);
    if (r->score.count == PL_MOST_AGGREGATES)
        return FAIL(call, "a metric has at most %d totals, averages and the like", PL_MOST_AGGREGATES);
    for (int32_t i = 0; i < call->count; i++) {
        if (has_aggregate(r->model, call->child[i]))
            return FAIL(call->child[i], "this is known only for the whole data set, so it cannot stand inside %s()",
                        aggregates[kind].name);
        add_emit(r, call->child[i], next_name(r));
    }
    *formula = add_aggregate(r, kind, first);
    return true;
}

static bool make_formula(rewriter *r, const pl_node *node, const pl_node **formula)
{
    int kind = pl_aggregate_called(r->model, node);
    if (kind >= 0)
        return take_aggregate(r, node, (pl_aggregate_kind)kind, formula);
    if (node->kind == PL_NODE_NAME && pl_model_find(r->model, node->text).what != PL_IS_CONSTANT)
        return FAIL(node, "this metric is of the whole data set, so '%s' must stand inside total() or average()",
                    node->text.at);
    pl_node *copy = copy_node(r, node);
    *formula = copy;
    for (int32_t i = 0; i < node->count; i++)
        if (!make_formula(r, node->child[i], &copy->child[i]))
            return false;
    return true;
}

static bool same_formula(const pl_node *a, const pl_node *b)
{
    if (a->kind != b->kind || a->number != b->number || a->count != b->count || !pl_str_equal(a->text, b->text))
        return false;
    for (int32_t i = 0; i < a->count; i++)
        if (!same_formula(a->child[i], b->child[i]))
            return false;
    return true;
}

static bool same_score(const pl_score *a, const pl_score *b)
{
    return same_formula(a->formula, b->formula) && !memcmp(a->aggregates, b->aggregates, sizeof a->aggregates);
}

static bool evaluate(const pl_model *model, const pl_score *score, const double *values, double *value, pl_error *err)
{
    pl_constant locals[PL_MOST_AGGREGATES];
    for (int i = 0; i < score->count; i++)
        locals[i] =
            (pl_constant){.name = model->metrics.at[score->aggregates[i].metric], .content = pl_number(values[i])};
    return pl_constant_formula(model, score->formula, locals, (size_t)score->count, value, err);
}

static bool add_score(rewriter *r)
{
    for (int32_t i = 0; i < r->emit_count; i++)
        pl_push(&r->model->metrics, r->emits[i]->text.at);
    pl_push(&r->model->scores, r->score);
    const double zeros[PL_MOST_AGGREGATES] = {0};
    return evaluate(r->model, &r->score, zeros, &(double){0}, r->err); /* so that a wrong formula is found now */
}

bool pl_declare_score(pl_model *model, pl_node *statement, pl_error *err)
{
    int32_t earlier = pl_score_find(model, statement->text.at);
    rewriter *r = &(rewriter){.model = model,
                              .statement = statement,
                              .score.name = statement->text.at,
                              .first_metric = earlier < 0 ? (int32_t)model->metrics.count
                                                          : model->scores.at[earlier].aggregates[0].metric,
                              .emits = pl_take(&model->storage, const pl_node *, 2 * PL_MOST_AGGREGATES),
                              .err = err};
    if (!has_aggregate(model, statement->child[0])) {
        add_emit(r, statement->child[0], statement->text);
        r->score.formula = add_aggregate(r, PL_AVERAGE, 0);
    } else if (!make_formula(r, statement->child[0], &r->score.formula)) {
        return false;
    }
    if (earlier >= 0 && !same_score(&r->score, &model->scores.at[earlier]))
        return FAIL(statement, "every 'metric %s' must have the same formula around its totals", r->score.name);
    if (r->emit_count == 1)
        *statement = *r->emits[0];
    else
        *statement = (pl_node){.kind = PL_NODE_BLOCK,
                               .at = statement->at,
                               .text = pl_str_of(""),
                               .count = r->emit_count,
                               .depth = statement->depth,
                               .child = r->emits};
    return earlier >= 0 || add_score(r);
}

int32_t pl_score_find(const pl_model *model, const char *name)
{
    int32_t score = (int32_t)model->scores.count - 1;
    while (score >= 0 && strcmp(model->scores.at[score].name, name) != 0)
        score--;
    return score;
}

double pl_score_value(const pl_model *model, const pl_score *score, const double *values)
{
    double value;
    pl_error unwanted;
    return evaluate(model, score, values, &value, &unwanted) ? value : NAN;
}
