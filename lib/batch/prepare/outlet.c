#include "batch/prepare/outlet.h"

static pl_table_writer *open_traces(const char *path, const pl_model *model, pl_error *err)
{
    pl_bytes source = {0};
    pl_source_put_json(&source, &model->source);
    pl_header header = {0};
    pl_header_set(&header, "kind", "traces");
    pl_header_set(&header, "model", source.at);
    pl_table_writer *writer = pl_table_writer_open(path, &header, err);
    pl_header_free(&header);
    pl_release(&source);
    return writer;
}

bool pl_outlet_open(pl_outlet *outlet, const pl_prepare_options *options, const pl_model *model, pl_error *err)
{
    outlet->product = options->product;
    if (outlet->product == PL_PREPARE_STATS || outlet->product == PL_PREPARE_STATS_JSON)
        outlet->stats = pl_stats_new(model, options->vocabs);
    if (outlet->product == PL_PREPARE_TRACES)
        outlet->writer = open_traces(options->output, model, err);
    else
        outlet->file = pl_output_open(options->output, false, err);
    return outlet->writer || outlet->file;
}

bool pl_outlet_flush(void *context, pl_error *err)
{
    pl_outlet *outlet = context;
    bool ok = outlet->writer
                  ? !outlet->frame.examples || pl_table_writer_put(outlet->writer, &outlet->frame, err)
                  : !outlet->text.count || pl_output_write(outlet->file, outlet->text.at, outlet->text.count, err);
    pl_table_clear(&outlet->frame);
    outlet->text.count = 0;
    return ok;
}

bool pl_outlet_flush_if_large(pl_outlet *outlet, pl_error *err)
{
    return pl_table_bytes(&outlet->frame) + outlet->text.count < PL_FRAME_BYTES || pl_outlet_flush(outlet, err);
}

bool pl_outlet_finish(pl_outlet *outlet, pl_error *err)
{
    if (outlet->product == PL_PREPARE_STATS)
        pl_stats_put_text(&outlet->text, outlet->stats);
    if (outlet->product == PL_PREPARE_STATS_JSON)
        pl_stats_put_json(&outlet->text, outlet->stats);
    return pl_outlet_flush(outlet, err) &&
           (outlet->writer ? pl_table_writer_finish(outlet->writer, err) : pl_output_finish(outlet->file, err));
}

void pl_outlet_free(pl_outlet *outlet)
{
    if (outlet->writer)
        pl_table_writer_free(outlet->writer);
    if (outlet->file)
        pl_output_free(outlet->file);
    pl_table_free(&outlet->frame);
    pl_release(&outlet->text);
    pl_stats_free(outlet->stats);
}
