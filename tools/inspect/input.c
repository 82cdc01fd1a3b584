#include "inspect/inspect.h"

#include "model/weights/checkpoint.h"

#include <inttypes.h>

enum { SPILL_BYTES = 1 << 16 };

bool inspect_holds_calls(const inspection *in)
{
    return !strcmp(in->kind, "traces") || !strcmp(in->kind, "plans") || !strcmp(in->kind, "tape");
}

bool inspect_blame(const inspection *in, pl_error *err)
{
    return pl_fail_in(err, "%s", pl_table_reader_name(in->reader));
}

pl_model *inspect_load_model(const inspection *in, pl_error *err)
{
    pl_model *model = pl_header_model(pl_table_reader_header(in->reader), err);
    if (!model)
        inspect_blame(in, err);
    return model;
}

void inspect_put_member(pl_bytes *out, const char *name, const char *text)
{
    pl_put_json_key(out, name);
    pl_put_json_string(out, pl_str_of(text));
}

static bool flush(inspection *in, pl_error *err)
{
    size_t length = in->text.count;
    in->text.count = 0;
    return pl_output_write(in->output, in->text.at, length, err);
}

bool inspect_spill(inspection *in, pl_error *err)
{
    return in->text.count < SPILL_BYTES || flush(in, err);
}

bool inspect_frames(inspection *in, inspect_visit *visit, void *context, pl_error *err)
{
    pl_table frame = {0};
    int status;
    while ((status = pl_table_reader_next(in->reader, &frame, err)) > 0)
        if ((visit && !visit(in, &frame, context, err)) || (pl_table_reader_idle(in->reader) && !flush(in, err)))
            break;
    pl_table_free(&frame);
    return !status;
}

void *inspect_keep_prefix(const pl_column *column, void *prefix)
{
    return prefix && !strncmp(column->name, prefix, strlen(prefix)) ? PL_KEEP_ROWS : PL_SKIP_ROWS;
}

int64_t inspect_number(const pl_table *table, const char *name, size_t example)
{
    const pl_column *column = pl_table_find(table, name);
    if (!column || column->layout != PL_EACH || column->dtype != PL_I64 || column->row.rank)
        return -1;
    return *(const int64_t *)pl_column_rows(column, example, NULL);
}

bool inspect_is_wanted(const pl_table *frame, size_t example, int64_t id, int64_t shown)
{
    return id == INSPECT_ALL || (id == INSPECT_FIRST ? !shown : inspect_number(frame, "ids", example) == id);
}

bool inspect_check_found(const inspection *in, int64_t id, int64_t shown, pl_error *err)
{
    if (shown || id == INSPECT_ALL)
        return true;
    if (id == INSPECT_FIRST)
        pl_error_set(err, "it has no examples");
    else
        pl_error_set(err, "there is no example with the id %" PRId64, id);
    return inspect_blame(in, err);
}
