#include "model/weights/rules.h"

#include "model/weights/tensors.h"

#include <fnmatch.h>
#include <inttypes.h>

/* As in Python, a negative bound counts from the end. */
typedef struct {
    int64_t first, end;
    bool single;
} row_slice;

void pl_rules_init(pl_rules *rules, const pl_model *model)
{
    pl_fill(rules, model->params.count, 0);
    pl_each(own, rules)
        pl_push(own, (pl_rule){0, {PL_NO_RULE, PL_NO_RULE, PL_NO_RULE}});
}

void pl_rules_free(pl_rules *rules)
{
    pl_each(own, rules)
        pl_release(own);
    pl_release(rules);
}

const pl_rule *pl_rule_of_row(const pl_param_rules *rules, int64_t row)
{
    const pl_rule *rule = rules->at;
    while (rule < &pl_last(rules) && rule[1].first_row <= row)
        rule++;
    return rule;
}

/* Makes a rule start at this row. */
static void split_at(pl_param_rules *rules, int64_t row)
{
    size_t place = (size_t)(pl_rule_of_row(rules, row) - rules->at);
    pl_extend(rules, 1);
    memmove(&rules->at[place + 1], &rules->at[place], (rules->count - 1 - place) * sizeof(pl_rule));
    rules->at[place + 1].first_row = row;
}

/* Drops the rules that have no rows, or say what the one before does, so that equal settings are stored alike. */
static void merge(pl_param_rules *rules)
{
    size_t kept = 0;
    pl_each(rule, rules) {
        bool empty = rule < &pl_last(rules) && rule[1].first_row == rule->first_row;
        bool differs = !kept;
        for (int kind = 0; kept && kind < PL_RULE_COUNT; kind++)
            differs |= rule->values[kind] != rules->at[kept - 1].values[kind];
        if (differs && !empty)
            rules->at[kept++] = *rule;
    }
    rules->count = kept;
}

/* False if the parameter has none of these rows. */
static bool set_rows(pl_param_rules *rules, int64_t rows, row_slice slice, pl_rule_kind kind, double value)
{
    int64_t first = slice.first < 0 ? slice.first + rows : slice.first;
    int64_t end = slice.single ? first + 1 : slice.end < 0 ? slice.end + rows : slice.end;
    first = PL_MAX(first, 0);
    if (first >= PL_MIN(end, rows))
        return false;
    split_at(rules, first);
    if (end < rows)
        split_at(rules, end);
    pl_each(rule, rules)
        if (rule->first_row >= first && rule->first_row < end)
            rule->values[kind] = value;
    merge(rules);
    return true;
}

static bool set_matching(pl_rules *rules, const pl_model *model, const char *names, row_slice slice, pl_rule_kind kind,
                         double value)
{
    bool matched = false;
    for (size_t i = 0; i < model->params.count; i++)
        if (!fnmatch(names, model->params.at[i].name, 0))
            matched |= set_rows(&rules->at[i], pl_row_count(&model->params.at[i].shape), slice, kind, value);
    return matched;
}

/* Leaves the bound as it is if the text has none. */
static const char *take_bound(const char *text, int64_t *bound)
{
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end > text)
        *bound = PL_MIN(number, INT64_MAX - 1);
    return end;
}

/* What follows the opening bracket. */
static bool parse_slice(const char *text, row_slice *slice)
{
    const char *rest = take_bound(text, &slice->first);
    slice->single = *rest != ':';
    if (!slice->single)
        rest = take_bound(rest + 1, &slice->end);
    return rest > text && !strcmp(rest, "]");
}

bool pl_rules_set(pl_rules *rules, const pl_model *model, pl_str pattern, pl_rule_kind kind, double value,
                  pl_error *err)
{
    const row_slice all = {.end = INT64_MAX};
    row_slice slice = all;
    pl_bytes names = {0};
    pl_put(&names, pattern);
    char *bracket = strrchr(names.at, '[');
    bool has_rows = bracket && parse_slice(bracket + 1, &slice);
    /* To the shell, w[12] is w1 or w2. It keeps that meaning where the model has such a name. */
    bool matched = (!has_rows || slice.single) && set_matching(rules, model, names.at, all, kind, value);
    if (has_rows && !matched) {
        *bracket = '\0';
        matched = set_matching(rules, model, names.at, slice, kind, value);
    }
    pl_release(&names);
    return matched ||
           pl_fail(err, "no parameter matches '%.*s'%s", PL_STR_ARG(pattern), has_rows ? " and has such a row" : "");
}

void pl_rule_put_pattern(pl_bytes *out, const pl_param *param, const pl_param_rules *rules, const pl_rule *rule)
{
    pl_printf(out, "%s", param->name);
    if (rule < &pl_last(rules))
        pl_printf(out, "[%" PRId64 ":%" PRId64 "]", rule->first_row, rule[1].first_row);
    else if (rule->first_row)
        pl_printf(out, "[%" PRId64 ":]", rule->first_row);
}
