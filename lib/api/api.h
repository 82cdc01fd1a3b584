/* What the parts of the public interface share. A model is a checkpoint with a session for each mode. */
#ifndef PL_API_H
#define PL_API_H

#include "io/read/reader.h"
#include "model/weights/tensors.h"
#include "pleat.h"
#include "run/session.h"
#include "run/train/train.h"

#include <locale.h>

typedef enum {
    PL_BATCH_NONE,
    PL_BATCH_OPEN,     /* calls may be added */
    PL_BATCH_REVERSED, /* by pleat_backward; its values can still be read */
    PL_BATCH_RAN,      /* by pleat_run; it has results, but no handles */
    PL_BATCH_KEPT,     /* by pleat_forward, for pleat_backward_from */
    PL_BATCH_SPOILED,  /* the model's error says why */
} pl_batch_state;

/* A model has a session for each pleat_mode, and then one for each combination of these, for pleat_forward. */
enum { PL_PASS_TRAINING = 1, PL_PASS_BACKWARD = 2, PL_PASS_INPUTS = 4, PL_PASS_KINDS = 8 };
enum { PL_FIRST_PASS = PLEAT_TRAIN + 1 };

struct pleat_examples {
    pl_table traces; /* packed, unless they are prepared */
    pl_trace_writer *writer;
    int64_t first_id;
    char *source; /* of the model that prepared them, as JSON; or NULL */

    /* For each number of an example, as pl_input_field counts them: its place among the `wanted`, or -1. An example
     * that wants no gradient has none. */
    pl_longs places, place_ends;
    size_t wanted;

    pl_arena arena; /* this and the rest are scratch */
    pl_bytes packed;
    PL_VEC(struct pl_open_item) path;
};

typedef struct {
    pl_longs starts, float_starts; /* by example, and one more */
    PL_VEC(pleat_shape) shapes;
    PL_VEC(float) values;
} pl_output_rows;

/* What pleat_forward leaves. */
typedef struct {
    pleat_results shown;
    PL_VEC(pleat_output_rows) shown_outputs;
    PL_VEC(pl_output_rows) outputs;
    PL_VEC(float) losses;
    pl_bytes json;
    const pleat_examples *examples;
} pl_pass_results;

struct pleat_model {
    pl_checkpoint *checkpoint;
    pleat_options options; /* it owns the device's name */
    pl_pool *pool;
    pl_session *sessions[PL_FIRST_PASS + PL_PASS_KINDS]; /* each is opened when it is first used */
    pl_precision precision;
    pl_model *unbound;             /* for tracing ahead; loaded when first needed */
    char *source;                  /* as JSON; likewise */
    bool in_training;              /* pleat_train is running */
    const pl_train_report *report; /* while its callback is, or else NULL */
    pl_pass_results results;
    pl_gradients gradients;
    int64_t gradient_examples;
    pl_error error;
    locale_t locale; /* C, whatever the program has chosen, as numbers are read and written with a point */

    pl_batch_state state;
    pl_session *session;
    uint32_t generation;      /* sets this batch's handles apart from those of other batches and models */
    pl_names ids;             /* the bytes of each example's */
    int32_t example;          /* at hand, or -1 */
    size_t slots_run;         /* those that the engine has values for */
    pleat_examples *examples; /* of pleat_run */
    pl_arena values;          /* of the one being read */

    /* Scratch for one call. */
    pl_ints parts, operands;
    pl_bytes text;
    PL_VEC(float) floats;
};

typedef bool pl_api_body(pleat_model *model, void *request, pl_error *err);

/* Every public function that can fail is a body that goes through one of these, which give it a guard and the C locale.
 * The second is for those that add to an open batch's example; a failure there spoils the batch. */
bool pl_api_enter(pleat_model *model, pl_api_body *body, void *request);
bool pl_api_build(pleat_model *model, pl_api_body *body, void *request);

/* The same guard and locale, for what needs no model. */
bool pl_api_guard(bool (*body)(void *request, pl_error *err), void *request, pleat_error *error);

/* The tools take "-" for a standard stream, which a library must leave alone. */
static inline const char *pl_api_path(const char *path)
{
    return path && !strcmp(path, "-") ? "./-" : path;
}

static inline bool pl_api_given(const void *argument, const char *what, pl_error *err)
{
    return argument || pl_fail(err, "%s is NULL", what);
}

/* The number of one of the model's declarations, or -1. */
int32_t pl_api_find(const pleat_model *model, const char *name, pl_declared what, pl_error *err);

/* examples.c */
pleat_examples *pl_api_new_examples(int64_t first_id);
bool pl_api_add_read(pleat_examples *examples, const pl_reader_options *input, pl_error *err);
/* Examples that are not prepared. The file's name is copied to the arena. */
bool pl_api_unpack(const pleat_examples *examples, size_t place, pl_arena *arena, pl_example *example, int64_t *id,
                   pl_error *err);
/* Gives a string or a graph the form in which the format's reader would. */
bool pl_api_adapt(pl_value *value, const char *format, pl_arena *arena, pl_error *err);

/* prepare.c */
/* Fails if there are none, or another model has prepared them. */
bool pl_api_examples_fit(pleat_model *model, const pleat_examples *examples, pl_error *err);
/* The vocabularies of an unbound model, for pl_checkpoint_new; or NULL. */
pl_names *pl_api_count_vocabs(const pl_model *unbound, const pleat_examples *examples, pl_pool *pool, pl_error *err);
char *pl_api_source_json(const pl_model *model);

/* pass.c */
void pl_api_free_results(pl_pass_results *results);

/* batch.c */
pl_session_options pl_api_session_options(const pleat_model *model);
bool pl_api_weights_at_hand(const pleat_model *model, pl_error *err);
bool pl_api_use_session(pleat_model *model, size_t number, pl_error *err);   /* the batch is left spoiled */
void pl_api_close_sessions(pleat_model *model);                              /* and drops the gradients */
bool pl_api_start_batch(pleat_model *model, pleat_mode mode, pl_error *err); /* it is left spoiled */
bool pl_api_wrong_state(const pleat_model *model, pl_error *err);            /* says why; always false */
bool pl_api_run_pending(pleat_model *model, bool last, pl_error *err);
bool pl_api_gather(pleat_model *model, bool last, pl_error *err); /* the losses so far, into the session's results */

/* calls.c. Both return -1 for a failure; the second also makes slots for plain values. */
int32_t pl_api_handle_slot(const pleat_model *model, pleat_value handle, pl_error *err);
int32_t pl_api_slot(pleat_model *model, pleat_value value, pl_error *err);

/* training.c */
bool pl_api_count_stretch(pl_session *session, void *model, pl_error *err); /* suits `after_stretch` */

#endif
