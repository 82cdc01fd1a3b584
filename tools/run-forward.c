/* run-forward: runs a model on plans, and writes its results. */
#include "cli/compute.h"
#include "run/forward.h"

typedef struct {
    cli_compute compute;
    pl_forward_options options;
    const char *format, *outputs;
} request;

static void leave_to_the_answer(const char *cause)
{
    (void)cause;
}

static bool run(void *context, pl_error *err)
{
    request *r = context;
    cli_compute *c = &r->compute;
    pl_text_writer *text = NULL;
    bool ok = cli_compute_open_inputs(c, err) && cli_compute_open_session(c, err) &&
              (!r->format || (text = pl_text_writer_new(c->session->checkpoint->model, r->format, r->outputs, err)));
    r->options.predictions = text;
    ok = ok && pl_run_forward(c->session, c->batches, &r->options, c->output, err);
    pl_text_writer_free(text);
    cli_compute_close(c);
    return ok;
}

int main(int argc, char **argv)
{
    request r = {.options = {.progress = cli_compute_progress, .context = &r.compute}};
    double wait = -1;
    bool tape = false, json = false, summary = false, eval = false, skip_bad = false;
    const cli_option options[] = {
        CLI_COMPUTE_OPTIONS(&r.compute),
        {"json", 0, CLI_FLAG, &json, NULL, "write a line of JSON for each example"},
        {"summary", 0, CLI_FLAG, &summary, NULL, "write only the data set's loss and metrics, as JSON"},
        {"format", 'f', CLI_TEXT, &r.format, "FORMAT", "write predictions as text, conllu or trees"},
        {"outputs", 0, CLI_TEXT, &r.outputs, "[COLUMN=]NAME,...", "with -f, the outputs or kept fields to write"},
        {"tape", 0, CLI_FLAG, &tape, NULL, "run in training mode, and write a tape for run-backward"},
        {"eval", 0, CLI_FLAG, &eval, NULL, "with --tape, keep `training` false"},
        {"wait", 0, CLI_NUMBER, &wait, "MS", "run what has come once the oldest example has waited this long"},
        {"skip-bad", 0, CLI_FLAG, &skip_bad, NULL, "go on without an example that fails; --json gives it a line"},
        {0},
    };
    const cli_tool tool = {
        "run-forward", "-c CKPT [OPTION]... [PLANS]...",
        "Run a model on plans or traces, and write each example's outputs, loss and metrics.",
        "  parse-to-trace -c model.h5 new.txt | schedule -b 256 | run-forward -c model.h5 --json\n"
        "  parse-to-trace -c model.h5 --skip-bad | run-forward -c model.h5 --wait 5 --skip-bad --json\n"
        "  run-forward -c model.h5 --summary dev.h5\n"
        "  schedule train.h5 | run-forward -c start.h5 --tape | run-backward -c start.h5 -o grads.h5",
        options};
    cli_compute_parse(&r.compute, &tool, argc, argv);
    if (r.format ? json || summary : r.outputs != NULL)
        cli_usage_error(r.format ? "give only one of -f, --json and --summary" : "--outputs goes with -f");
    r.options.form = r.format  ? PL_WRITE_TEXT
                     : summary ? PL_WRITE_SUMMARY
                     : json    ? PL_WRITE_JSON
                     : tape    ? PL_WRITE_TAPE
                               : PL_WRITE_RESULTS;
    pl_batch_options *batching = &r.compute.batching;
    batching->hurried = r.options.prompt = wait >= 0;
    batching->wait = wait / 1000;
    batching->passes_skipped = r.options.answers_skipped =
        skip_bad && (r.format ? !strcmp(r.format, "text") : r.options.form == PL_WRITE_JSON);
    if (skip_bad)
        r.compute.options.report_skipped = r.options.form == PL_WRITE_JSON ? leave_to_the_answer : cli_report_skipped;
    r.compute.options.outputs = !summary;
    r.compute.options.engine.training = tape && !eval;
    /* A GPU's bits depend on how calls are grouped, so a tape groups them as its replay will. */
    r.compute.options.engine.backward = tape && !pl_engine_on_cpu(&r.compute.options.engine);
    return cli_run(run, &r);
}
