/* What the optimiser does differently for some parameters, or for some rows of one, such as a layer of a stack. */
#ifndef PL_RULES_H
#define PL_RULES_H

#include "model/lang/model.h"

typedef enum { PL_RULE_FROZEN, PL_RULE_RATE, PL_RULE_DECAY, PL_RULE_COUNT } pl_rule_kind;
#define PL_NO_RULE (-1.0) /* not frozen, or the optimiser's own rate or decay */

typedef struct {
    int64_t first_row; /* it holds up to the next rule's */
    double values[PL_RULE_COUNT];
} pl_rule;

typedef PL_VEC(pl_rule) pl_param_rules;  /* in order, from row 0 */
typedef PL_VEC(pl_param_rules) pl_rules; /* by parameter */

void pl_rules_init(pl_rules *rules, const pl_model *model);
void pl_rules_free(pl_rules *rules);

/* A pattern is a name with the shell's wildcards, and then perhaps [ROW] or [FIRST:END]. Fails if nothing matches. */
bool pl_rules_set(pl_rules *rules, const pl_model *model, pl_str pattern, pl_rule_kind kind, double value,
                  pl_error *err);
/* Writes the pattern for just the rows of one of the parameter's rules. */
void pl_rule_put_pattern(pl_bytes *out, const pl_param *param, const pl_param_rules *rules, const pl_rule *rule);

const pl_rule *pl_rule_of_row(const pl_param_rules *rules, int64_t row);

static inline bool pl_rule_frozen(const pl_rule *rule)
{
    return rule->values[PL_RULE_FROZEN] != PL_NO_RULE;
}

static inline double pl_rule_value(const pl_rule *rule, pl_rule_kind kind, double otherwise)
{
    return rule->values[kind] == PL_NO_RULE ? otherwise : rule->values[kind];
}

#endif
