#include "run/backward.h"

#include "run/input_grads.h"
#include "run/tape.h"
#include "run/upstream.h"

enum { FRAME_EXAMPLES = 1 << 16, LEVELS = 3, TERMS_OF_A_LEVEL = 64 };

typedef struct {
    const pl_backward_options *options;
    pl_gradients sums[LEVELS]; /* each takes in the one before every so often, as one running sum would drift */
    pl_pool *pool;
    bool warned;
    pl_upstream *upstream;
    pl_input_grads input_grads;
    pl_table_writer *writer;
    pl_table frame;
} run;

static bool seed_slice(pl_worker *worker, void *context, pl_error *err)
{
    const run *r = context;
    if (!r->options->without_loss)
        pl_seed_losses(&worker->seeds, &worker->graph);
    return (!r->upstream || pl_upstream_seed(r->upstream, worker, err)) &&
           (!r->options->inspect || r->options->inspect(worker, r->options->context, err));
}

static bool add_input_grads(pl_worker *worker, void *context, pl_error *err)
{
    run *r = context;
    return pl_input_grads_gather(&r->input_grads, &worker->graph, worker->engine, !worker->truncated, err);
}

static bool warn_if_not_finite(pl_session *session, void *context, pl_error *err)
{
    (void)err;
    run *r = context;
    pl_error cause = {0};
    if (!r->warned &&
        !(pl_session_losses_finite(session, &cause) && pl_session_gradients_finite(session, r->sums, &cause))) {
        r->warned = true;
        r->options->warn(cause.text);
    }
    return true;
}

static void carry(run *r, int64_t batches)
{
    for (int level = 0; level + 1 < LEVELS && batches % TERMS_OF_A_LEVEL == 0; level++, batches /= TERMS_OF_A_LEVEL) {
        pl_gradients_absorb(&r->sums[level + 1], &r->sums[level], r->pool);
        pl_gradients_clear(&r->sums[level]);
    }
}

static bool add_losses(run *r, const pl_session *session, pl_error *err)
{
    pl_column *ids = pl_table_column(&r->frame, "ids", PL_I64, PL_EACH, NULL);
    pl_column *losses = pl_table_column(&r->frame, "loss", PL_F32, PL_EACH, NULL);
    for (size_t example = 0; example < session->infos.count; example++) {
        pl_column_append(ids, &session->infos.at[example].id, 1);
        pl_column_append(losses, &(float){(float)session->results.losses.at[example]}, 1);
        pl_table_end_example(&r->frame);
    }
    if (r->frame.examples < FRAME_EXAMPLES)
        return true;
    bool ok = !r->writer || pl_table_writer_put(r->writer, &r->frame, err);
    pl_table_clear(&r->frame);
    return ok;
}

static bool open_files(run *r, const pl_model *model, const char *path, pl_error *err)
{
    if (r->options->upstream && !(r->upstream = pl_upstream_read(r->options->upstream, model, err)))
        return false;
    if (r->options->discard)
        return true;
    pl_header header = {0};
    pl_header_describe(&header, "gradients", model);
    r->writer = pl_table_writer_open(path, &header, err);
    pl_header_free(&header);
    return r->writer;
}

static bool finish(run *r, pl_error *err)
{
    if (r->upstream && !pl_upstream_finish(r->upstream, err))
        return false;
    if (!r->writer)
        return true;
    for (int level = 1; level < LEVELS; level++)
        pl_gradients_absorb(r->sums, &r->sums[level], r->pool);
    pl_gradients_write(r->sums, &r->frame);
    pl_input_grads_write(&r->input_grads, &r->frame);
    return pl_table_writer_put(r->writer, &r->frame, err) && pl_table_writer_finish(r->writer, err);
}

bool pl_run_backward(pl_session *session, pl_batches *batches, const pl_backward_options *options, const char *path,
                     pl_error *err)
{
    run r = {.options = options, .pool = session->options.engine.pool};
    pl_table batch = {0};
    for (int level = 0; level < LEVELS; level++)
        pl_gradients_init(&r.sums[level], session->checkpoint->model);
    session->reverses = true;
    session->gradients = r.sums;
    session->unsliced = options->inspect;
    session->seed = options->without_loss || options->upstream || options->inspect ? seed_slice : NULL;
    session->after_slice = session->options.engine.input_grads ? add_input_grads : NULL;
    session->after_stretch = warn_if_not_finite;
    session->context = &r;
    bool ok = open_files(&r, session->checkpoint->model, path, err) && add_losses(&r, session, err);
    int status = 0;
    for (int64_t count = 1; ok && (status = pl_batches_next(batches, &batch, err)) > 0; carry(&r, count++)) {
        if (r.upstream)
            pl_upstream_begin(r.upstream, batch.examples);
        ok = pl_session_run(session, batches, &batch, err) && pl_tape_verify(session, &batch, err) &&
             add_losses(&r, session, err);
        options->progress(options->context, pl_session_totals(session).examples);
    }
    ok = ok && status == 0 && finish(&r, err);
    session->seed = session->after_slice = NULL;
    session->after_stretch = NULL;
    session->context = session->gradients = NULL;
    pl_table_free(&batch);
    pl_table_free(&r.frame);
    pl_table_writer_free(r.writer);
    pl_input_grads_free(&r.input_grads);
    pl_upstream_free(r.upstream);
    for (int level = 0; level < LEVELS; level++)
        pl_gradients_free(&r.sums[level]);
    return ok;
}
