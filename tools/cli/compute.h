/* What the tools that run a model share: their options, and opening a session. */
#ifndef CLI_COMPUTE_H
#define CLI_COMPUTE_H

#include "cli/cli.h"
#include "cli/progress.h"
#include "run/session.h"

typedef struct {
    cli_list inputs;
    const char *checkpoint_path, *output, *precision;
    bool checkpoint_optional;
    int64_t threads, seed; /* the seed starts as -1, for none given */
    int cores;             /* those that it may count on; 0 for all that are available */
    pl_batch_options batching;
    pl_session_options options;

    pl_pool *pool;
    pl_checkpoint *checkpoint;
    pl_batches *batches;
    pl_session *session;
    cli_progress bar;
} cli_compute;

/* clang-format off */
#define CLI_COMPUTE_OPTIONS(compute)                                                                                   \
    {"checkpoint", 'c', CLI_TEXT, &(compute)->checkpoint_path, "CKPT", "the model and its weights"},                   \
    CLI_OUTPUT(&(compute)->output),                                                                                    \
    {"batch", 'b', CLI_COUNT, &(compute)->batching.size, "N", "examples in a batch"},                                  \
    {"max-calls", 0, CLI_COUNT, &(compute)->batching.max_calls, "N", "end a batch before it passes N calls, or rows"}, \
    {"seed", 0, CLI_WHOLE, &(compute)->seed, "N", "choose the random draws"},                                          \
    {"threads", 'j', CLI_COUNT, &(compute)->threads, "N", "use N threads (all cores, up to 8)"},                       \
    {"device", 0, CLI_TEXT, &(compute)->options.engine.device, "NAME", "cpu (the default), cuda or cuda:N"},           \
    {"precision", 0, CLI_TEXT, &(compute)->precision, "NAME", "float32 (default); tf32, bf16, int8 to round products"},\
    {"max-pauses", 0, CLI_COUNT, &(compute)->options.max_pauses, "N", "how often one example may read a value"}
/* clang-format on */

/* Exits unless it is NULL or a known device. */
void cli_check_device(const char *device);
/* Parses the command line, and exits unless it names a checkpoint and a known device. */
void cli_compute_parse(cli_compute *compute, const cli_tool *tool, int argc, char **argv);
/* Starts the threads and loads the checkpoint. */
bool cli_compute_load(cli_compute *compute, bool with_moments, pl_error *err);
/* That, and then opens the inputs. */
bool cli_compute_open_inputs(cli_compute *compute, pl_error *err);
bool cli_compute_open_session(cli_compute *compute, pl_error *err);
/* A pl_progress whose context is the cli_compute. */
void cli_compute_progress(void *context, int64_t examples);
void cli_compute_close(cli_compute *compute);

#endif
