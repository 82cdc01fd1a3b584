#include "batch/prepare/destination.h"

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

bool pl_destination_open(pl_destination *destination, const pl_prepare_options *options, const pl_model *model,
                         pl_error *err)
{
    destination->product = options->product;
    if (destination->product == PL_PREPARE_STATS || destination->product == PL_PREPARE_STATS_JSON)
        destination->stats = pl_stats_new(model, options->vocabs);
    if (destination->product == PL_PREPARE_TRACES)
        destination->writer = open_traces(options->output, model, err);
    else
        destination->file = pl_output_open(options->output, false, err);
    return destination->writer || destination->file;
}

bool pl_destination_skip(pl_destination *destination, int64_t id, const char *cause, pl_error *err)
{
    enum { MOST_HELD = 1024 };
    pl_skipped_list *list = &destination->skipped;
    int64_t place = destination->written + (int64_t)destination->frame.examples;
    if (destination->writer)
        pl_skipped_insert(list, list->count, (pl_skipped){id, place, pl_str_of(cause)});
    return list->count < MOST_HELD || pl_destination_flush(destination, err);
}

bool pl_destination_flush(void *context, pl_error *err)
{
    pl_destination *destination = context;
    if (!pl_skipped_write(&destination->skipped, destination->writer, err))
        return false;
    destination->written += (int64_t)destination->frame.examples;
    bool ok = destination->writer
                  ? !destination->frame.examples || pl_table_writer_put(destination->writer, &destination->frame, err)
                  : !destination->text.count ||
                        pl_output_write(destination->file, destination->text.at, destination->text.count, err);
    pl_table_clear(&destination->frame);
    destination->text.count = 0;
    return ok;
}

bool pl_destination_flush_if_large(pl_destination *destination, pl_error *err)
{
    return pl_table_bytes(&destination->frame) + destination->text.count < PL_FRAME_BYTES ||
           pl_destination_flush(destination, err);
}

bool pl_destination_finish(pl_destination *destination, pl_error *err)
{
    if (destination->product == PL_PREPARE_STATS)
        pl_stats_put_text(&destination->text, destination->stats);
    if (destination->product == PL_PREPARE_STATS_JSON)
        pl_stats_put_json(&destination->text, destination->stats);
    return pl_destination_flush(destination, err) &&
           (destination->writer ? pl_table_writer_finish(destination->writer, err)
                                : pl_output_finish(destination->file, err));
}

void pl_destination_free(pl_destination *destination)
{
    if (destination->writer)
        pl_table_writer_free(destination->writer);
    if (destination->file)
        pl_output_free(destination->file);
    pl_table_free(&destination->frame);
    pl_release(&destination->text);
    pl_skipped_free(&destination->skipped);
    pl_stats_free(destination->stats);
}
