/* What the tags in traces mean to one registry. Each text is worked out once, and then costs a hash lookup. */
#ifndef PL_TAGS_H
#define PL_TAGS_H

#include "batch/trace/format.h"
#include "model/cell/recipe.h"

/* An operand that is taken as an INDEX. */
typedef struct {
    int32_t position;
    int32_t limit; /* a whole number below this is in range */
} pl_index_operand;

/* A call's tag with its operands' types. */
typedef struct {
    int32_t recipe;
    int32_t count;
    const int32_t *types; /* a segment has one, for its items */
    int32_t index_count;
    const pl_index_operand *indices;

    /* These describe the *usual* calls: those of these very types, whose number of results is fixed. */
    uint32_t least, choices; /* they have `least` operands, or fewer than `choices` more */
    size_t type_stride;
    int32_t result_count;
    const int32_t *results;
} pl_signature;

typedef struct {
    pl_tag_word word;
    int32_t which; /* an entry's vocabulary, another literal's type, an emit's name, or a call's tag by number */
    pl_str text, detail;
    pl_signature last; /* of the latest call with this tag; its count is -1 before the first */
} pl_tag;

typedef struct {
    pl_registry *registry;
    pl_names texts;
    PL_VEC(pl_tag *) tags; /* by number in `texts` */
    pl_names keys;         /* a tag's number and then types */
    PL_VEC(pl_signature) signatures;
    pl_ints key;
    pl_arena storage;
} pl_tags;

/* NULL if the text means nothing to the model. The tag lives as long as `tags`. */
pl_tag *pl_tags_find(pl_tags *tags, pl_str text, pl_error *err);
/* Makes `tag->last` the signature with these types. */
bool pl_tags_sign(pl_tags *tags, pl_tag *tag, const int32_t *types, int32_t count, pl_error *err);
/* Whether a value of type `given` can be read as one of type `wanted`. */
bool pl_type_serves(const pl_registry *registry, int32_t given, int32_t wanted);
void pl_tags_free(pl_tags *tags);

#endif
