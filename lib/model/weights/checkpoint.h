/* A model with its vocabularies and weights, and all that training needs to go on exactly. */
#ifndef PL_CHECKPOINT_H
#define PL_CHECKPOINT_H

#include "model/lang/model.h"
#include "model/weights/optimizer.h"

typedef struct pl_checkpoint {
    pl_model *model;   /* bound to `vocabs` */
    pl_names *vocabs;  /* one for each that the model declares */
    pl_floats weights; /* model->weight_count floats, and 16 more that may be read */
    pl_optimizer optimizer;
    pl_floats moments[PL_MAX_MOMENTS]; /* the optimiser's state, laid out as the weights; empty until it is used */
    int64_t optimizer_steps;           /* since the moments were last zero */
    int64_t epochs, steps;             /* finished */
    int64_t batches_into_epoch;        /* of an epoch that was interrupted */
    bool lacks_moments;                /* they were left out when it was loaded */
    char *training;                    /* JSON that the training loop keeps for itself, or NULL */
    pl_header folder;                  /* the small files of the published model that it started from, by name */
} pl_checkpoint;

#define PL_UNKNOWN_ENTRY "<unk>"

/* Takes over the model and the allocated array of vocabularies, even if it fails. Binds them, and draws the first
 * weights: each depends only on the seed, its parameter's name and its place there. */
pl_checkpoint *pl_checkpoint_new(pl_model *model, pl_names *vocabs, uint64_t seed, pl_error *err);
/* Leaves the moments out unless `with_moments`, which saves time and memory; such a checkpoint must not be saved. */
pl_checkpoint *pl_checkpoint_load(const char *path, bool with_moments, pl_error *err);
/* Refuses weights that are not finite. */
bool pl_checkpoint_save(const pl_checkpoint *checkpoint, const char *path, pl_error *err);
/* Only the model, which is quick. It is unbound, but knows the entries of its pretrained vocabularies. */
pl_model *pl_checkpoint_model(const char *path, pl_error *err);
/* Fails unless the two models are the same, and then says how the checkpoint can follow. */
bool pl_checkpoint_fits(const pl_checkpoint *checkpoint, const pl_model *model, const char *label, pl_error *err);
/* Of the weights and vocabularies. */
uint64_t pl_checkpoint_hash(const pl_checkpoint *checkpoint);
uint64_t pl_vocabs_hash(const pl_model *model);
void pl_checkpoint_free(pl_checkpoint *checkpoint);

/* Binds the model to `vocabs`, and makes room for weights that are all zero. */
bool pl_checkpoint_bind(pl_checkpoint *checkpoint, pl_error *err);
/* Gives a parameter that is all zero its first weights. */
void pl_checkpoint_draw(pl_checkpoint *checkpoint, const pl_param *param, uint64_t seed);
/* Copies all but the model, the vocabularies, the weights and the moments. Settings for parameters that are gone are
 * dropped. */
void pl_checkpoint_copy_progress(pl_checkpoint *to, const pl_checkpoint *from);

/* The model that any Pleat file carries, unbound. */
pl_model *pl_header_model(const pl_header *header, pl_error *err);
/* Adds the column's strings to an empty table. One that comes twice is an error. */
bool pl_vocab_read(const pl_column *column, pl_names *entries, pl_error *err);

static inline float *pl_weights_of(const pl_checkpoint *checkpoint, const pl_param *param)
{
    return checkpoint->weights.at + param->offset;
}

#endif
