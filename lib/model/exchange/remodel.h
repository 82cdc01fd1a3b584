/* Moves a checkpoint to an edited model. */
#ifndef PL_REMODEL_H
#define PL_REMODEL_H

#include "model/weights/checkpoint.h"

/* Loads the model to move to, unbound. A source without files gets the old one's.
 * The old constants from -D are kept, unless the source defines them too or its files now give them another value. */
pl_model *pl_remodel_model(const pl_checkpoint *old, pl_source *source, pl_error *err);
/* Lets a model that is to be traced cut text as the old one does. */
void pl_remodel_give_pieces(const pl_checkpoint *old, pl_model *model);

/* As pl_checkpoint_new, but keeping the vocabularies, weights and optimiser's state wherever names and shapes agree.
 * `counted` has entries for the vocabularies that are new, and may be NULL. `report` gets lines that say what is not
 * as it was. */
pl_checkpoint *pl_remodel(const pl_checkpoint *old, pl_model *model, pl_names *counted, uint64_t seed, pl_bytes *report,
                          pl_error *err);

#endif
