/* A recipe under construction, with its operands. Parts are pushed from left to right, and then grouped. */
#ifndef PL_DRAFT_H
#define PL_DRAFT_H

#include "batch/vm/walker.h"

/* Where a draft starts in the walker's scratch. Drafts nest, as an argument may need a call of its own. */
typedef struct {
    size_t parts, operands, strings;
    int32_t terms;
} pl_draft;

static inline pl_draft pl_draft_begin(const pl_walker *w)
{
    return (pl_draft){w->parts.count, w->operands.count, w->strings.count, w->terms};
}

/* Each adds one part: for a value as an operand, or for one that is compiled in. */
bool pl_draft_value(pl_walker *w, pl_value value);
bool pl_draft_word(pl_walker *w, pl_value value, int32_t vocab); /* a number read from an index names an entry */
bool pl_draft_static(pl_walker *w, pl_value value);
bool pl_draft_items(pl_walker *w, pl_value list); /* as a LIST of values */
void pl_draft_type(pl_walker *w, int32_t type);   /* an OPERAND part alone */
/* Replaces the parts from `first` on by one. */
bool pl_draft_group(pl_walker *w, pl_form form, int32_t what, size_t first);
/* Takes back the memory of lazy values that are now parts. Nothing else refers to one that is not open. */
void pl_draft_used(pl_walker *w, const pl_value *args, int count);

static inline size_t pl_call_bytes(const pl_recipe *recipe, size_t operands)
{
    return sizeof(pl_call) + (operands + (size_t)recipe->result_count) * sizeof(pl_slot);
}

/* Both end a draft that is down to one part. The first calls it. The second gives a value, which is not a call yet if
 * it need not be. */
const pl_recipe *pl_draft_call(pl_walker *w, pl_draft draft, int32_t *first_result);
bool pl_draft_end(pl_walker *w, pl_draft draft, bool keep, pl_value *out);

#endif
