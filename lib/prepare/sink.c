#include "prepare/sink.h"

enum { FRAME_BYTES = 256 << 10 };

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

bool pl_sink_open(pl_sink *sink, const pl_prepare_options *options, const pl_model *model, pl_error *err)
{
    sink->product = options->product;
    if (sink->product == PL_PREPARE_STATS || sink->product == PL_PREPARE_STATS_JSON)
        sink->stats = pl_stats_new(model, options->vocabs);
    if (sink->product == PL_PREPARE_TRACES)
        sink->writer = open_traces(options->output, model, err);
    else
        sink->file = pl_output_open(options->output, false, err);
    return sink->writer || sink->file;
}

bool pl_sink_flush(void *context, pl_error *err)
{
    pl_sink *sink = context;
    bool ok = sink->writer ? !sink->frame.examples || pl_table_writer_put(sink->writer, &sink->frame, err)
                           : !sink->text.count || pl_output_write(sink->file, sink->text.at, sink->text.count, err);
    pl_table_clear(&sink->frame);
    sink->text.count = 0;
    return ok;
}

bool pl_sink_flush_if_large(pl_sink *sink, pl_error *err)
{
    return pl_table_bytes(&sink->frame) + sink->text.count < FRAME_BYTES || pl_sink_flush(sink, err);
}

bool pl_sink_finish(pl_sink *sink, pl_error *err)
{
    if (sink->product == PL_PREPARE_STATS)
        pl_stats_put_text(&sink->text, sink->stats);
    if (sink->product == PL_PREPARE_STATS_JSON)
        pl_stats_put_json(&sink->text, sink->stats);
    return pl_sink_flush(sink, err) &&
           (sink->writer ? pl_table_writer_finish(sink->writer, err) : pl_output_finish(sink->file, err));
}

void pl_sink_free(pl_sink *sink)
{
    if (sink->writer)
        pl_table_writer_free(sink->writer);
    if (sink->file)
        pl_output_free(sink->file);
    pl_table_free(&sink->frame);
    pl_release(&sink->text);
    pl_stats_free(sink->stats);
}
