/* Reading JSON. To write it, see pl_value_put_json and text.h. */
#ifndef PL_JSON_H
#define PL_JSON_H

#include "base/value.h"

/* Parses one value, as Python's json module writes it: NaN and the infinities are numbers. Of two members with one
 * key, the later counts. The result lives in `arena`, and its strings and keys end in a NUL. Whole numbers keep all
 * their digits; see pl_value_whole. */
bool pl_json_parse(pl_str text, pl_arena *arena, pl_value *value, pl_error *err);
/* The same for text that starts on `line` of `file`: a message begins with the fault's place. */
bool pl_json_parse_in(const char *file, int64_t line, pl_str text, pl_arena *arena, pl_value *value, pl_error *err);

/* The member of that kind, or NULL if there is none or `object` is NULL or no record. So calls can be nested. */
static inline const pl_value *pl_json_member(const pl_value *object, const char *key, pl_value_kind kind)
{
    const pl_value *member = object && object->kind == PL_RECORD ? pl_field(*object, pl_str_of(key)) : NULL;
    return member && member->kind == kind ? member : NULL;
}

#endif
