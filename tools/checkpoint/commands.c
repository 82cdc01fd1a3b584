#include "checkpoint/commands.h"

const char *checkpoint_operand(const char *option, const cli_list *operands)
{
    if (operands->count > 1 || (option && strcmp(operands->at[0], "-") != 0))
        cli_usage_error("give one checkpoint");
    return option ? option : operands->at[0];
}

void checkpoint_tell(pl_bytes *report, bool succeeded)
{
    for (char *rest = report->at; succeeded && rest && *rest;)
        cli_note("%s", strsep(&rest, "\n"));
    pl_release(report);
}

bool checkpoint_require_model(const pl_table_reader *reader, const pl_model *model, const char *owner, pl_error *err)
{
    const char *name = pl_table_reader_name(reader);
    pl_model *theirs = pl_header_model(pl_table_reader_header(reader), err);
    if (!theirs)
        return pl_fail_in(err, "%s", name);
    bool same = pl_model_same(theirs, name, model, owner, err);
    pl_model_free(theirs);
    return same;
}
