/* Finds what a misspelt name was meant to be. */
#ifndef PL_SUGGEST_H
#define PL_SUGGEST_H

#include "base/text.h"

/* Start with `{.typed = name}`, and offer it every name that would have been right. */
typedef struct {
    pl_str typed;
    pl_str best; /* borrowed; empty until one is close enough */
    int distance;
} pl_suggestion;

void pl_suggest_offer(pl_suggestion *suggestion, pl_str candidate);
void pl_suggest_offer_all(pl_suggestion *suggestion, const pl_names *candidates);
/* Adds "; did you mean 'NAME'?" to the message in `err`, if there is such a name. */
void pl_suggest_tell(const pl_suggestion *suggestion, pl_error *err);

#endif
