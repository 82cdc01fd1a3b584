/* What the harnesses share. One program holds them all; scripts/fuzz builds it and says which to run. */
#ifndef FUZZ_H
#define FUZZ_H

#include "base/text.h"

/* Failing is fine: a harness looks for crashes, leaks and runaway allocation. `variant` is what follows the colon in
 * FUZZ_TARGET. The input is followed by a NUL. */
typedef bool fuzz_harness(const char *variant, pl_str input, pl_error *err);

fuzz_harness fuzz_model, fuzz_reader, fuzz_folder, fuzz_literal, fuzz_predictions, fuzz_packed, fuzz_vectors,
    fuzz_safetensors;
fuzz_harness fuzz_frames, fuzz_bundle, fuzz_tape, fuzz_checkpoint, fuzz_spelling;

/* Writes a file in the working folder, and returns its name. */
const char *fuzz_file(const char *name, pl_str contents);

#endif
