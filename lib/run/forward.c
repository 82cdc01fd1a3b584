#include "run/forward.h"

#include "base/output.h"
#include "run/lanes.h"
#include "run/tape.h"

typedef struct {
    pl_session *session;
    pl_forward_form form;
    const pl_text_writer *predictions;
    pl_table_writer *writer;
    pl_table results, frame;
    pl_results_layout layout;
    int64_t examples, batch_count;
    pl_progress *progress;
    void *context;
    pl_output_file *file;
    pl_bytes text;
    pl_summary summary;
} results_writer;

static bool open_output(results_writer *s, const char *path, pl_error *err)
{
    if (s->form != PL_WRITE_RESULTS && s->form != PL_WRITE_TAPE)
        return (s->file = pl_output_open(path, false, err));
    pl_header header = {0};
    pl_header_describe(&header, s->form == PL_WRITE_TAPE ? "tape" : "results", s->session->checkpoint->model);
    if (s->form == PL_WRITE_TAPE) {
        pl_tape_describe(&header, s->session);
        s->layout.lenient = true;
    }
    s->writer = pl_table_writer_open(path, &header, err);
    pl_header_free(&header);
    if (!s->writer)
        return false;
    pl_results_begin(&s->session->results, &s->session->graph); /* so that even an empty file has its datasets */
    return pl_results_make_table(&s->frame, &s->session->results, NULL, &s->layout, err);
}

static bool add_table(results_writer *s, pl_session *session, pl_error *err)
{
    if (!pl_results_make_table(&s->results, &session->results, session->infos.at, &s->layout, err))
        return false;
    if (s->form == PL_WRITE_TAPE)
        pl_tape_add_calls(&s->results, session, s->batch_count++);
    return pl_table_copy_examples(&s->frame, &s->results, 0, s->results.examples, err);
}

static bool flush(results_writer *s, pl_error *err)
{
    bool ok = s->writer ? pl_table_writer_put(s->writer, &s->frame, err)
                        : pl_output_write(s->file, s->text.at, s->text.count, err);
    pl_table_clear(&s->frame);
    s->text.count = 0;
    return ok;
}

static bool digest(void *context, pl_session *session, pl_bytes *text, pl_error *err)
{
    const results_writer *s = context;
    if (s->form == PL_WRITE_TEXT)
        return pl_results_put_text(text, s->predictions, &session->results, session->infos.at, err);
    return s->form != PL_WRITE_JSON || pl_results_put_json(text, &session->results, session->infos.at, err);
}

static bool deliver(void *context, pl_session *session, pl_str text, bool idle, pl_error *err)
{
    results_writer *s = context;
    if (s->form == PL_WRITE_SUMMARY)
        pl_summary_add(&s->summary, &session->results);
    s->progress(s->context, s->examples += (int64_t)session->infos.count);
    pl_put(&s->text, text);
    if (s->writer && !add_table(s, session, err))
        return false;
    return (s->text.count + pl_table_bytes(&s->frame) < PL_FRAME_BYTES && !idle) || flush(s, err);
}

static bool finish(results_writer *s, pl_error *err)
{
    if (s->form == PL_WRITE_SUMMARY) {
        pl_printf(&s->text, "{");
        pl_summary_put_json(&s->text, &s->summary, s->session->checkpoint->model);
        pl_printf(&s->text, "}\n");
    }
    return flush(s, err) && (s->writer ? pl_table_writer_finish(s->writer, err) : pl_output_finish(s->file, err));
}

bool pl_run_forward(pl_session *session, pl_batches *batches, pl_forward_form form, const pl_text_writer *predictions,
                    const char *path, pl_progress *progress, void *context, pl_error *err)
{
    results_writer s = {
        .session = session, .form = form, .predictions = predictions, .progress = progress, .context = context};
    pl_lane_work work = {.digest = digest, .deliver = deliver, .context = &s};
    session->keeps_history = session->unsliced = form == PL_WRITE_TAPE; /* a tape has one plan for each batch */
    bool ok = open_output(&s, path, err) && pl_run_lanes(session, batches, &work, err) && finish(&s, err);
    pl_table_writer_free(s.writer);
    pl_table_free(&s.results);
    pl_table_free(&s.frame);
    pl_results_layout_free(&s.layout);
    pl_output_free(s.file);
    pl_release(&s.text);
    pl_summary_free(&s.summary);
    return ok;
}
