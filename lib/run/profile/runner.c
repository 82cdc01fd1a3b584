#include "run/profile/runner.h"

#include "base/clock.h"

static bool learn(pl_session *session, void *context, pl_error *err)
{
    pl_runner *runner = context;
    if (!session->stretch_losses)
        return true;
    double start = pl_seconds();
    if (!pl_session_update(session, runner->checkpoint, (int64_t)session->infos.count, err) ||
        !pl_engine_finish_step(session->engine, err))
        return false;
    runner->updating += pl_seconds() - start;
    runner->updates++;
    return true;
}

bool pl_runner_open(pl_runner *runner, pl_checkpoint *checkpoint, const pl_batches *batches,
                    const pl_session_options *options, pl_error *err)
{
    runner->checkpoint = checkpoint;
    runner->session = pl_session_open(checkpoint, batches, options, err);
    if (!runner->session || !options->engine.backward)
        return runner->session;
    runner->session->reverses = true;
    runner->session->after_stretch = learn;
    runner->session->context = runner;
    return pl_optimizer_set(checkpoint, "lr", "0", err) && pl_optimizer_set(checkpoint, "param-lr", "*=lr", err);
}

void pl_runner_parts(const pl_runner *runner, double seconds[PL_PART_COUNT])
{
    pl_totals totals = pl_session_totals(runner->session);
    double forward_layout = 0, backward_layout = 0;
    pl_each(worker, &runner->session->workers) {
        forward_layout += pl_engine_host_seconds((*worker)->engine, PL_FORWARD);
        backward_layout += pl_engine_host_seconds((*worker)->engine, PL_BACKWARD);
    }
    seconds[PL_PART_TRACING] = totals.tracing;
    seconds[PL_PART_SCHEDULING] = totals.scheduling;
    seconds[PL_PART_LAYOUT] = forward_layout + backward_layout;
    seconds[PL_PART_FORWARD] = totals.forward - forward_layout;
    seconds[PL_PART_BACKWARD] = totals.backward - backward_layout;
    seconds[PL_PART_GATHERING] = totals.gathering;
}

void pl_runner_close(pl_runner *runner)
{
    pl_session_free(runner->session);
    *runner = (pl_runner){0};
}
