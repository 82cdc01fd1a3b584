/* Takes weights that were made elsewhere into a checkpoint. After a failure, the checkpoint is only fit to be freed. */
#ifndef PL_IMPORT_H
#define PL_IMPORT_H

#include "model/weights/checkpoint.h"

typedef enum { PL_WEIGHTS_HDF5, PL_WEIGHTS_SAFETENSORS, PL_WEIGHTS_VECTORS } pl_weights_format;

typedef struct {
    const char *const *at;
    size_t count;
} pl_texts;

typedef struct {
    bool add_words; /* the file's words that a vocabulary lacks */
    uint64_t seed;  /* for those of their weights that the file does not give */

    pl_texts maps;   /* PARAM=EXPRESSION, as in mapping.h */
    pl_texts skips;  /* patterns for the parameters to leave alone */
    pl_texts vocabs; /* VOCAB=NAME: the list of words in the file that stands for it; no NAME to go by position */

    const char *table; /* the table that gets word vectors, or NULL for the only one that fits */
    bool lower;        /* a word without a vector takes that of its lower-case form */
    int64_t limit;     /* read only this many vectors, if not 0 */
} pl_import_options;

/* From the first bytes of a regular file. Anything else is taken for HDF5, or for vectors if the options are theirs. */
pl_weights_format pl_weights_format_of(const char *path, const pl_import_options *options);

/* Imports the files in order. An index or a folder stands for its shards, and neighbours that have no tensor's name in
 * common count as one file. Appends lines to `report` that say what was taken and what was not. Taking nothing from a
 * file is an error. */
bool pl_import(pl_checkpoint *checkpoint, const pl_texts *paths, const pl_import_options *options, pl_bytes *report,
               pl_error *err);

/* What the parts of pl_import share. */
typedef struct {
    pl_checkpoint *checkpoint;
    const pl_import_options *options;
    pl_bytes *report;
    bool *taken; /* by parameter */
} pl_importer;
bool pl_import_tensors(const pl_importer *importer, const pl_texts *paths, pl_error *err);
bool pl_import_vectors(const pl_importer *importer, const char *path, pl_error *err);

/* Appends the line "TITLE: NAME NAME" of the parameters that have this mark, if any has. */
void pl_report_params(pl_bytes *report, const char *title, const pl_model *model, const bool *marks, bool mark);

/* The parameter [VOCAB, WIDTH] of that name or, for NULL, the only one. A `width` of 0 stands for any. */
const pl_param *pl_word_table(const pl_model *model, const char *name, int64_t width, pl_error *err);

#endif
