#include "run/forward.h"

#include "base/output.h"
#include "run/tape.h"

enum { FRAME_BYTES = 1 << 20 };

typedef struct {
    pl_session *session;
    pl_forward_form form;
    pl_table_writer *writer;
    pl_table results, frame;
    pl_results_layout layout;
    pl_history history;
    int64_t batches;
    pl_output_file *file;
    pl_bytes text;
    pl_summary summary;
} sink;

static bool open_sink(sink *s, const char *path, pl_error *err)
{
    if (s->form == PL_WRITE_JSON || s->form == PL_WRITE_SUMMARY)
        return (s->file = pl_output_open(path, false, err));
    pl_header header = {0};
    pl_header_describe(&header, s->form == PL_WRITE_TAPE ? "tape" : "results", s->session->checkpoint->model);
    if (s->form == PL_WRITE_TAPE) {
        pl_tape_describe(&header, s->session);
        s->session->history = &s->history;
        s->layout.lenient = true;
    }
    s->writer = pl_table_writer_open(path, &header, err);
    pl_header_free(&header);
    if (!s->writer)
        return false;
    pl_results_begin(&s->session->results, &s->session->graph); /* so that even an empty file has its datasets */
    return pl_results_make_table(&s->frame, &s->session->results, NULL, &s->layout, err);
}

static bool add_batch(sink *s, pl_error *err)
{
    pl_session *session = s->session;
    pl_summary_add(&s->summary, &session->results);
    if (s->form == PL_WRITE_SUMMARY)
        return true;
    if (s->form == PL_WRITE_JSON)
        return pl_results_put_json(&s->text, &session->results, session->infos.at, err);
    if (!pl_results_make_table(&s->results, &session->results, session->infos.at, &s->layout, err))
        return false;
    if (s->form == PL_WRITE_TAPE)
        pl_tape_add_calls(&s->results, session, s->batches++);
    return pl_table_copy_examples(&s->frame, &s->results, 0, s->results.examples, err);
}

static bool flush(sink *s, pl_error *err)
{
    bool ok = s->writer ? pl_table_writer_put(s->writer, &s->frame, err)
                        : pl_output_write(s->file, s->text.at, s->text.count, err);
    pl_table_clear(&s->frame);
    s->text.count = 0;
    return ok;
}

static bool finish(sink *s, pl_error *err)
{
    if (s->form == PL_WRITE_SUMMARY) {
        pl_printf(&s->text, "{");
        pl_summary_put_json(&s->text, &s->summary, s->session->checkpoint->model);
        pl_printf(&s->text, "}\n");
    }
    return flush(s, err) && (s->writer ? pl_table_writer_finish(s->writer, err) : pl_output_finish(s->file, err));
}

bool pl_run_forward(pl_session *session, pl_batches *batches, pl_forward_form form, const char *path,
                    pl_progress *progress, void *context, pl_error *err)
{
    sink s = {.session = session, .form = form};
    pl_table batch = {0};
    bool ok = open_sink(&s, path, err);
    int status = 0;
    while (ok && (status = pl_batches_next(batches, &batch, err)) > 0) {
        ok = pl_session_run(session, batches, &batch, err) && add_batch(&s, err);
        if (ok && (s.text.count + pl_table_bytes(&s.frame) >= FRAME_BYTES || pl_batches_idle(batches)))
            ok = flush(&s, err);
        progress(context, s.summary.examples);
    }
    ok = ok && status == 0 && finish(&s, err);
    session->history = NULL;
    pl_table_free(&batch);
    pl_table_writer_free(s.writer);
    pl_table_free(&s.results);
    pl_table_free(&s.frame);
    pl_results_layout_free(&s.layout);
    pl_history_free(&s.history);
    pl_output_free(s.file);
    pl_release(&s.text);
    pl_summary_free(&s.summary);
    return ok;
}

bool pl_run_summary(pl_session *session, pl_batches *batches, pl_summary *summary, pl_error *err)
{
    pl_table batch = {0};
    int status;
    while ((status = pl_batches_next(batches, &batch, err)) > 0 && pl_session_run(session, batches, &batch, err))
        pl_summary_add(summary, &session->results);
    pl_table_free(&batch);
    return status == 0;
}
