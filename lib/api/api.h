/* What the parts of the public interface share. A model is a checkpoint with a session for each mode. */
#ifndef PL_API_H
#define PL_API_H

#include "model/weights/tensors.h"
#include "pleat.h"
#include "run/session.h"

#include <locale.h>

typedef enum {
    PL_BATCH_NONE,
    PL_BATCH_OPEN,     /* calls may be added */
    PL_BATCH_REVERSED, /* by pleat_backward; its values can still be read */
    PL_BATCH_RAN,      /* by pleat_run; it has results, but no handles */
    PL_BATCH_SPOILED,  /* the model's error says why */
} pl_batch_state;

struct pleat_model {
    pl_checkpoint *checkpoint;
    pleat_options options; /* it owns the device's name */
    pl_pool *pool;
    pl_session *sessions[PLEAT_TRAIN + 1]; /* each is opened when its mode is first used */
    pl_gradients gradients;
    int64_t gradient_examples;
    pl_error error;
    locale_t locale; /* C, whatever the program has chosen, as numbers are read and written with a point */

    pl_batch_state state;
    pl_session *session;
    uint32_t generation; /* sets this batch's handles apart from those of other batches and models */
    pl_names ids;        /* the bytes of each example's */
    int32_t example;     /* at hand, or -1 */
    size_t slots_run;    /* those that the engine has values for */
    pl_table examples;   /* of pleat_run */
    pl_arena values;     /* of the one being read */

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

static inline bool pl_api_given(const void *argument, const char *what, pl_error *err)
{
    return argument || pl_fail(err, "%s is NULL", what);
}

/* The number of one of the model's declarations, or -1. */
int32_t pl_api_find(const pleat_model *model, const char *name, pl_declared what, pl_error *err);

/* batch.c */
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
void pl_api_drop_gradients(pleat_model *model);
void pl_api_weights_changed(pleat_model *model);

#endif
