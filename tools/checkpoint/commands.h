/* The subcommands of `checkpoint`. Each is a main, whose first argument is its own name. */
#ifndef CHECKPOINT_COMMANDS_H
#define CHECKPOINT_COMMANDS_H

#include "cli/cli.h"
#include "io/store/stream.h"
#include "model/weights/checkpoint.h"

int checkpoint_init(int argc, char **argv);
int checkpoint_remodel(int argc, char **argv);
int checkpoint_apply(int argc, char **argv);
int checkpoint_info(int argc, char **argv);
int checkpoint_import(int argc, char **argv);
int checkpoint_export(int argc, char **argv);
int checkpoint_diff(int argc, char **argv);
int checkpoint_average(int argc, char **argv);

#define CHECKPOINT_OPTION(target, help)                   \
    {                                                     \
        "checkpoint", 'c', CLI_TEXT, target, "CKPT", help \
    }

/* The checkpoint that is given either with -c or as the only operand. */
const char *checkpoint_operand(const char *option, const cli_list *operands);
/* The operands that were typed: none, where cli_parse has put "-". */
cli_list checkpoint_given(cli_list operands, int argc, char **argv);
/* Fills a zeroed source from -m, which may be NULL, and -D. */
bool checkpoint_source(const char *model, const cli_list *defines, pl_source *source, pl_error *err);
/* The model of the traces, unbound, and the entries that they give each of its vocabularies. `prepare` sees the model
 * before any example is followed. */
typedef bool checkpoint_preparation(const void *context, pl_model *model, pl_error *err);
pl_model *checkpoint_count(const cli_list *traces, checkpoint_preparation *prepare, const void *context,
                           pl_names **counted, pl_error *err);
/* Releases the lines of a report, and shows them if the work succeeded. */
void checkpoint_tell(pl_bytes *report, bool succeeded);
/* Fails unless the file was made with this model, which `owner` names in the message. */
bool checkpoint_require_model(const pl_table_reader *reader, const pl_model *model, const char *owner, pl_error *err);

#endif
