/* Files of word vectors: GloVe, fastText's .vec and word2vec's text and binary forms, plain or gzipped. */
#ifndef PL_VECTORS_H
#define PL_VECTORS_H

#include "base/output.h"

typedef struct pl_vector_reader pl_vector_reader;

/* Tells the form from the contents. Borrows `path`. */
pl_vector_reader *pl_vector_reader_open(const char *path, pl_error *err);
int64_t pl_vector_reader_width(const pl_vector_reader *reader);
/* Returns 1, 0 at a sound end, or -1. The word is valid until the next call, and need not be UTF-8 in a binary file. */
int pl_vector_reader_next(pl_vector_reader *reader, pl_str *word, pl_error *err);
/* The current word with any white space that a line of text has around it, but for one separator. */
pl_str pl_vector_reader_spelling(const pl_vector_reader *reader, pl_str word);
/* The current word's numbers, which must be finite. Not asking for them saves most of the time. */
bool pl_vector_reader_numbers(pl_vector_reader *reader, float *numbers, pl_error *err);
void pl_vector_reader_free(pl_vector_reader *reader);

/* Whether a line of text can hold the word so that it reads back the same. */
bool pl_vector_word_fits(pl_str word);
/* Writes a line for each word that fits, after a line "WORDS WIDTH" if `header`. */
bool pl_vectors_write(pl_output_file *output, const pl_names *words, const float *rows, int64_t width, bool header,
                      pl_error *err);

#endif
