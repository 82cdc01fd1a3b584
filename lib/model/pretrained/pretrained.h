/* Published models, in folders as Hugging Face's libraries save them. What a folder means for which model is data:
 * data/encoders.json, in the form that pleat-pretrained(7) gives.
 *
 * To make a checkpoint: open the folder, get a model from it, trace examples with that model if it has vocabularies of
 * its own, and start the checkpoint. Each `report` gets lines about what a user might not expect. */
#ifndef PL_PRETRAINED_H
#define PL_PRETRAINED_H

#include "model/weights/checkpoint.h"

typedef struct pl_pretrained pl_pretrained;

/* Reads all but the weights. Whatever is not supported is an error that names it. */
pl_pretrained *pl_pretrained_open(const char *path, pl_error *err);
void pl_pretrained_free(pl_pretrained *folder);

/* Loads a model, unbound, with the folder's constants and pieces. A source without files gets those of the folder's own
 * model. Constants that the source defines, or that an importing file replaces, stay as they are. */
pl_model *pl_pretrained_model(const pl_pretrained *folder, pl_source *source, pl_error *err);
/* Gives only the pieces, to a model that has its constants already. */
bool pl_pretrained_give_pieces(const pl_pretrained *folder, pl_model *model, pl_error *err);

/* As pl_checkpoint_new, but with the folder's pieces, labels and weights. `counted` has the strings that examples gave
 * each vocabulary, and may be NULL. */
pl_checkpoint *pl_pretrained_checkpoint(const pl_pretrained *folder, pl_model *model, pl_names *counted, uint64_t seed,
                                        pl_bytes *report, pl_error *err);

/* Writes a checkpoint that was made in that way as a folder again. */
bool pl_pretrained_export(const pl_checkpoint *checkpoint, const char *path, pl_bytes *report, pl_error *err);

#endif
