/* WordPiece (Wu and others 2016), with the cleaning and splitting that BERT does first. It gives the pieces and places
 * that Hugging Face's `tokenizers` gives. */
#ifndef PL_WORDPIECE_H
#define PL_WORDPIECE_H

#include "base/text.h"

typedef struct {
    const pl_names *vocab;
    int32_t unknown;     /* the entry for a word that cannot be cut */
    const int32_t *kept; /* entries, such as [SEP], that are taken whole wherever the text spells them */
    size_t kept_count;
    bool lower, strip_accents, split_cjk;
} pl_wordpiece_rules;

typedef struct {
    int32_t entry;
    uint32_t start, end; /* in the text, counted in characters */
} pl_piece;
typedef PL_VEC(pl_piece) pl_pieces;

/* Appends the pieces of `text`, which is UTF-8. */
void pl_wordpiece(const pl_wordpiece_rules *rules, pl_str text, pl_pieces *pieces);

#endif
