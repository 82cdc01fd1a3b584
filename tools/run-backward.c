/* run-backward: computes the gradients of a model's loss. */
#include "cli/compute.h"
#include "run/backward.h"
#include "run/check/check.h"
#include "run/tape.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct {
    cli_compute compute; /* first, as the progress bar takes a request for it */
    pl_backward_options options;
    pl_gradient_check check;
    bool eval;
} request;

static bool check_stretch(const pl_worker *worker, void *context, pl_error *err)
{
    return pl_check_gradients(&((request *)context)->check, worker, err);
}

static void warn(const char *message)
{
    cli_note("%s", message);
}

static void report_check(const request *r)
{
    const pl_model *model = r->compute.checkpoint->model;
    size_t worst = 0;
    for (size_t i = 0; i < r->check.errors.count; i++)
        worst = r->check.errors.at[i] > r->check.errors.at[worst] ? i : worst;
    if (!r->check.errors.count)
        cli_note("there was nothing to check");
    else
        cli_note("the gradients agree with finite differences on %" PRId64 " of %" PRId64
                 " examples (worst: %s, by %.1e)",
                 r->check.examples, pl_session_totals(r->compute.session).examples,
                 worst < model->params.count ? model->params.at[worst].name : "the inputs", r->check.errors.at[worst]);
}

static bool run(void *context, pl_error *err)
{
    request *r = context;
    cli_compute *c = &r->compute;
    bool ok = cli_compute_open_inputs(c, err) &&
              pl_tape_restore(c->batches, c->checkpoint, &c->options, r->eval, c->seed >= 0, err) &&
              cli_compute_open_session(c, err) && pl_run_backward(c->session, c->batches, &r->options, c->output, err);
    cli_progress_end(&c->bar);
    if (ok && r->options.inspect)
        report_check(r);
    pl_gradient_check_free(&r->check);
    cli_compute_close(c);
    return ok;
}

int main(int argc, char **argv)
{
    request r = {.options = {.warn = warn, .progress = cli_compute_progress, .context = &r}};
    pl_engine_options *engine = &r.compute.options.engine;
    bool check = false;
    const cli_option options[] = {
        CLI_COMPUTE_OPTIONS(&r.compute),
        {"input-grads", 0, CLI_FLAG, &engine->input_grads, NULL, "also write the gradients of the examples' numbers"},
        {"upstream", 0, CLI_TEXT, &r.options.upstream, "FILE", "add an outside loss, given by its gradients by output"},
        {"no-loss", 0, CLI_FLAG, &r.options.without_loss, NULL, "leave the model's own loss out of the gradients"},
        {"check", 0, CLI_FLAG, &check, NULL, "fail unless the gradients agree with finite differences"},
        {"eval", 0, CLI_FLAG, &r.eval, NULL, "keep `training` false"},
        {0},
    };
    const cli_tool tool = {"run-backward", "-c CKPT [OPTION]... [PLANS|TAPES]...",
                           "Write the gradient of the loss, summed over the examples, for every parameter.",
                           "  schedule train.h5 | run-backward -c start.h5 | checkpoint apply -c start.h5 -o next.h5\n"
                           "  run-backward -c start.h5 --check -b 4 train.h5",
                           options};
    cli_compute_parse(&r.compute, &tool, argc, argv);
    if (check && engine->precision != PL_FLOAT32)
        cli_usage_error("--check needs float32");
    engine->backward = true;
    engine->training = !r.eval;
    r.options.inspect = check ? check_stretch : NULL;
    r.options.discard = check && !r.compute.output && isatty(STDOUT_FILENO);
    return cli_run(run, &r);
}
