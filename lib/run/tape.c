#include "run/tape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    char text[24];
} number_text;

static number_text show(uint64_t number)
{
    number_text shown;
    snprintf(shown.text, sizeof shown.text, "%" PRIu64, number);
    return shown;
}

void pl_header_describe(pl_header *header, const char *kind, const pl_model *model)
{
    pl_bytes source = {0};
    pl_source_put_json(&source, &model->source);
    pl_header_set(header, "kind", kind);
    pl_header_set(header, "model", source.at);
    pl_release(&source);
}

void pl_tape_describe(pl_header *header, const pl_session *session)
{
    pl_header_set(header, "policy", pl_policy_name(session->options.policy));
    pl_header_set(header, "mode", session->options.engine.training ? "training" : "eval");
    pl_header_set(header, "precision", pl_precision_name(session->options.engine.precision));
    pl_header_set(header, "seed", show(session->options.seed).text);
    pl_header_set(header, "steps", show((uint64_t)session->checkpoint->steps).text);
    pl_header_set(header, "epochs", show((uint64_t)session->checkpoint->epochs).text);
    pl_header_set(header, "weights_hash", show(pl_checkpoint_hash(session->checkpoint)).text);
}

void pl_tape_add_calls(pl_table *results, const pl_session *session, int64_t batch_number)
{
    pl_table calls = {0};
    pl_graph whole = pl_history_graph(session->histories.at, &session->worker->graph);
    pl_trace_write_ran(&calls, session->infos.at, &whole, session->histories.at->steps.at);
    pl_batch_mark(&calls, batch_number, NULL);
    pl_each(column, &calls.columns) {
        pl_column *own =
            pl_table_column(results, (*column)->name, (*column)->dtype, (*column)->layout, &(*column)->row);
        pl_column old = *own;
        *own = **column;
        **column = old;
    }
    pl_table_free(&calls);
}

static bool note_is(const pl_header *header, const char *name, const char *text)
{
    const char *note = pl_header_get(header, name);
    return note && !strcmp(note, text);
}

bool pl_tape_restore(const pl_batches *batches, const pl_checkpoint *checkpoint, pl_session_options *options,
                     bool mode_given, bool seed_given, pl_error *err)
{
    const pl_header *header = pl_batches_header(batches);
    const char *name = pl_batches_name(batches);
    const char *seed = pl_header_get(header, "seed");
    if (!note_is(header, "kind", "tape"))
        return true;
    if (!seed || !note_is(header, "weights_hash", show(pl_checkpoint_hash(checkpoint)).text) ||
        !note_is(header, "steps", show((uint64_t)checkpoint->steps).text) ||
        !note_is(header, "epochs", show((uint64_t)checkpoint->epochs).text))
        return pl_fail(err, "%s: the tape was made with other weights than this checkpoint's", name);
    bool training = note_is(header, "mode", "training");
    if (mode_given && training != options->engine.training)
        return pl_fail(err, "%s: the tape was made in training mode; give --eval to run-forward too", name);
    if (seed_given && !note_is(header, "seed", show(options->seed).text))
        return pl_fail(err, "%s: the tape was made with seed %s; leave --seed out to replay it", name, seed);
    pl_precision precision;
    pl_precision_parse(pl_header_get(header, "precision") ?: "", &precision);
    if (options->engine.precision != PL_FLOAT32 && options->engine.precision != precision)
        return pl_fail(err, "%s: the tape was made in %s; give --precision to run-forward too", name,
                       pl_precision_name(precision));
    options->engine.precision = precision;
    options->engine.training = training;
    /* Another release's defs may make other calls, and so other draws. */
    options->as_taped = pl_batches_are_tapes(batches);
    options->seed = strtoull(seed, NULL, 10);
    return true;
}

bool pl_tape_verify(const pl_session *session, const pl_table *batch, pl_error *err)
{
    static const double ACROSS_DEVICES = 1e-3;
    if (!pl_table_find(batch, "loss"))
        return true;
    const pl_column *column = pl_table_require(batch, "loss", PL_F32, PL_EACH, 1, err);
    if (!column)
        return false;
    for (size_t example = 0; example < batch->examples; example++) {
        double taped = ((const float *)(const void *)column->data.at)[example];
        if (fabs(session->results.losses.at[example] - taped) > ACROSS_DEVICES * fmax(1, fabs(taped))) {
            pl_error_set(err, "the example did not run as it did on the tape; make the tape on this kind of device");
            return pl_graph_blame(&session->graph, (int32_t)example, err);
        }
    }
    return true;
}
