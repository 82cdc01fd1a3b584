/* Sentences whose tokens point at their heads, for the formats conllu, conll and parents. */
#ifndef PL_SENTENCE_H
#define PL_SENTENCE_H

#include "base/value.h"

/* A token's first fields. All but the last are CoNLL-U's columns. */
enum {
    PL_TOKEN_ID,
    PL_TOKEN_FORM,
    PL_TOKEN_LEMMA,
    PL_TOKEN_HEAD = 6,
    PL_TOKEN_DEPREL,
    PL_TOKEN_CHILDREN = 10,
    PL_TOKEN_FIELDS
};
extern const pl_str pl_token_keys[PL_TOKEN_FIELDS];

enum { PL_SENTENCE_TOKENS, PL_SENTENCE_ROOTS, PL_SENTENCE_ID, PL_SENTENCE_TEXT, PL_SENTENCE_FIELDS };

/* What a sentence's `source` holds, for writing it again. */
enum { PL_SOURCE_COLUMNS, PL_SOURCE_LINES, PL_SOURCE_FIELDS };
extern const pl_str pl_source_keys[PL_SOURCE_FIELDS];

/* A token with its id, from 1, and nulls. `keys` start with pl_token_keys. */
pl_value pl_token_new(pl_arena *arena, const pl_str *keys, size_t key_count, size_t id);
/* Gives the tokens their children, and makes the sentence, with a null id and text. Each head is null, 0 for a root, or
 * a token's id. If one is out of range or in a cycle, this fails and gives that token's position. */
bool pl_sentence_new(pl_value tokens, pl_arena *arena, pl_value *sentence, size_t *culprit, pl_error *err);

#endif
