/* Builds a model's vocabularies from the strings that reach them in traces. */
#ifndef PL_CENSUS_H
#define PL_CENSUS_H

#include "io/store/table.h"
#include "model/lang/model.h"

typedef struct pl_census pl_census;

/* Borrows the model, which must not be bound until the census is freed. */
pl_census *pl_census_new(const pl_model *model, pl_error *err);
void pl_census_free(pl_census *census);

bool pl_census_add(pl_census *census, const pl_table *traces, pl_error *err);
/* A new table for each vocabulary: <unk> unless the vocabulary is closed, then the most frequent first, ties in byte
 * order. The limit on its size counts every entry, and no limit drops a string that the model requires. */
pl_names *pl_census_vocabs(pl_census *census);

#endif
