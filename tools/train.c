/* train: trains a model on traces, and writes the new checkpoint. */
#include "base/output.h"
#include "cli/compute.h"
#include "cli/optimizer.h"
#include "engine/cuda/cuda.h"
#include "run/ranks/mpi.h"
#include "train/reports.h"
#include "train/signals.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    cli_compute compute;
    cli_list optimizer, valid;
    pl_train_options options;
    train_reports reports;
    pl_ranks ranks;
    char device[32];
    bool mpi, skip_bad;
    bool parted; /* every rank knows how the job has ended */
} request;

/* A failed run leaves its output alone, so what it learnt goes beside it. */
static void keep_last_good(const cli_compute *c, pl_error *err)
{
    struct stat status;
    pl_bytes path = {0};
    if (c->output && strcmp(c->output, "-") != 0 && (stat(c->output, &status) || S_ISREG(status.st_mode)))
        pl_printf(&path, "%s.last-good", c->output);
    else
        pl_printf(&path, "train-%ld.last-good", (long)getpid());
    pl_error saving;
    if (pl_checkpoint_save(c->checkpoint, path.at, &saving))
        pl_error_set(err, "%s\nThe last good weights, after step %" PRId64 ", are in %s.", err->text,
                     c->checkpoint->steps, path.at);
    pl_release(&path);
}

static bool train(request *r, pl_error *err)
{
    cli_compute *c = &r->compute;
    int64_t steps = c->checkpoint->steps;
    r->options.session = c->options;
    r->options.session.report_skipped = r->skip_bad ? cli_report_skipped : NULL;
    r->options.stop = train_catch_signals();
    bool ok = pl_train(c->checkpoint, &r->options, err);
    cli_progress_end(&r->reports.bar);
    if (r->ranks.rank)
        return ok;
    if (!ok && !err->quiet && c->checkpoint->steps > steps && c->checkpoint->optimizer.had_slope)
        keep_last_good(c, err);
    if (ok && r->ranks.stop)
        cli_note("interrupted, and saved after step %" PRId64 "; train from that checkpoint to go on",
                 c->checkpoint->steps);
    return ok;
}

/* A launcher may show each rank only a GPU of its own. With none, opening the device says what is missing. */
static void take_share_of_machine(request *r)
{
    int gpus;
    const char **device = &r->compute.options.engine.device;
    r->compute.cores = r->ranks.threads;
    if (r->ranks.count > 1 && *device && !strcmp(*device, "cuda") && pl_cuda_count(&gpus, &(pl_error){0}) && gpus) {
        snprintf(r->device, sizeof r->device, "cuda:%d", r->ranks.local_rank % gpus);
        *device = r->device;
    }
}

static bool open_outputs(request *r, pl_error *err)
{
    r->reports.checkpoint = r->compute.checkpoint;
    return pl_output_can_write(r->options.output, err) &&
           (!r->options.best_output || pl_output_can_write(r->options.best_output, err)) &&
           train_reports_open(&r->reports, err);
}

/* Each rank reads all of every input, and a pipe's bytes would reach only one. */
static bool all_can_read(const request *r, const char *const *paths, size_t count, pl_error *err)
{
    struct stat status;
    for (size_t i = 0; r->ranks.count > 1 && i < count; i++) {
        bool standard = !strcmp(paths[i], "-");
        if (standard || (!stat(paths[i], &status) && !S_ISREG(status.st_mode)))
            return pl_fail(err, "several ranks cannot share %s; name a file that all of them can read",
                           standard ? "standard input" : paths[i]);
    }
    return true;
}

static bool open_input(const request *r, const cli_list *paths, pl_batches **batches, pl_error *err)
{
    return !paths->count || (all_can_read(r, paths->at, paths->count, err) &&
                             (*batches = pl_batches_open(paths->at, paths->count, "traces plans",
                                                         &(pl_batch_options){.repeated = true}, err)));
}

static bool run(void *context, pl_error *err)
{
    request *r = context;
    cli_compute *c = &r->compute;
    if (r->mpi && !pl_ranks_join(&r->ranks, err))
        return false;
    take_share_of_machine(r);
    bool ok = all_can_read(r, &c->checkpoint_path, 1, err) && cli_compute_load(c, true, err);
    if (ok)
        cli_apply_optimizer(c->checkpoint, &r->optimizer);
    ok = ok && (r->ranks.rank || open_outputs(r, err)) && open_input(r, &r->valid, &r->options.valid, err) &&
         open_input(r, &c->inputs, &r->options.train, err);
    ok = pl_ranks_agree(&r->ranks, ok, err) && train(r, err);
    r->parted = true;
    err->quiet |= r->ranks.rank > 0;
    train_reports_close(&r->reports);
    pl_batches_free(r->options.train);
    pl_batches_free(r->options.valid);
    cli_compute_close(c);
    return ok;
}

static pl_switch choose(const char *name, bool on, bool off)
{
    if (on && off)
        cli_usage_error("--%s and --no-%s contradict each other", name, name);
    return on ? PL_TURN_ON : off ? PL_TURN_OFF : PL_KEEP_SETTING;
}

int main(int argc, char **argv)
{
    request r = {.ranks = {.count = 1, .end_copy = _exit},
                 .options = {.epochs = 1,
                             .ranks = &r.ranks,
                             .progress = train_show_progress,
                             .report = train_report,
                             .context = &r.reports}};
    pl_train_options *o = &r.options;
    bool shuffle = false, no_shuffle = false, by_length = false, no_by_length = false;
    const cli_option options[] = {
        CLI_COMPUTE_OPTIONS(&r.compute),
        {"epochs", 0, CLI_WHOLE, &o->epochs, "N", "run N more epochs (1)"},
        {"shuffle", 0, CLI_FLAG, &shuffle, NULL, "take the examples in a new order each epoch (at first)"},
        {"no-shuffle", 0, CLI_FLAG, &no_shuffle, NULL, "take them in input order"},
        {"by-length", 0, CLI_FLAG, &by_length, NULL, "put examples of like size together"},
        {"no-by-length", 0, CLI_FLAG, &no_by_length, NULL, "do not (at first)"},
        CLI_OPTIMIZER_OPTIONS(&r.optimizer),
        {"valid", 0, CLI_LIST, &r.valid, "TRACES", "measure these after each epoch; may be repeated"},
        {"valid-every", 0, CLI_COUNT, &o->valid_every, "STEPS", "and also this often"},
        {"monitor", 0, CLI_TEXT, &o->monitor, "[min:]NAME", "the metric that says which epoch is best (the loss)"},
        {"best", 0, CLI_WRITTEN, &o->best_output, "FILE", "save the best epoch's checkpoint there"},
        {"patience", 0, CLI_COUNT, &o->patience, "N", "stop after N evaluations without a new best"},
        {"save-every", 0, CLI_COUNT, &o->save_every, "STEPS", "also save to the output this often"},
        {"log", 0, CLI_WRITTEN, &r.reports.log_path, "FILE", "write a line of JSON for each epoch"},
        {"log-every", 0, CLI_COUNT, &o->log_every, "STEPS", "also report on the steps this often"},
        {"skip-bad", 0, CLI_FLAG, &r.skip_bad, NULL, "leave out an example that fails when it runs, and say so"},
        {"mpi", 0, CLI_FLAG, &r.mpi, NULL, "train together with the other tasks of srun; mpirun implies it"},
        {"quiet", 'q', CLI_FLAG, &r.reports.quiet, NULL, "show no progress"},
        {0},
    };
    const cli_tool tool = {
        "train", "-c CKPT [OPTION]... [TRACES]...",
        "Train a model. The checkpoint remembers the optimiser, the batches and the seed, so a later\n"
        "run goes on exactly without them. Ctrl-C saves.",
        "  train -c start.h5 --epochs 2 -b 25 --optimizer adagrad --lr 0.05 --valid dev.h5 train.h5 -o model.h5\n"
        "  train -c model.h5 --epochs 20 --valid dev.h5 --patience 3 --best best.h5 train.h5 -o model.h5",
        options};
    cli_compute_parse(&r.compute, &tool, argc, argv);
    bool to_file = r.compute.output && strcmp(r.compute.output, "-") != 0;
    if (!to_file && (o->save_every || (r.reports.log_path && !strcmp(r.reports.log_path, "-"))))
        cli_usage_error("%s needs -o FILE", o->save_every ? "--save-every" : "--log -");
    r.mpi |= pl_mpi_launched() > 1;
    if (!to_file && r.mpi)
        cli_usage_error("several ranks need -o FILE");
    if (o->valid_every && !r.valid.count)
        cli_usage_error("--valid-every needs --valid");
    o->output = to_file ? r.compute.output : "-";
    o->seed = r.compute.seed;
    o->batch = r.compute.batching.size;
    o->max_calls = r.compute.batching.max_calls;
    o->shuffle = choose("shuffle", shuffle, no_shuffle);
    o->by_length = choose("by-length", by_length, no_by_length);
    int status = cli_run(run, &r);
    pl_release(&r.optimizer);
    pl_release(&r.valid);
    if (r.parted) /* else the others may be waiting for this rank, and the launcher must end them */
        pl_ranks_leave(&r.ranks);
    if (!status && r.ranks.stop)
        train_end_by(r.ranks.stop);
    return status;
}
