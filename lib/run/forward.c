#include "run/forward.h"

#include "base/output.h"
#include "run/lanes.h"
#include "run/tape.h"

typedef struct {
    pl_session *session;
    pl_forward_options options;
    pl_table_writer *writer;
    pl_table results, frame;
    pl_results_layout layout;
    int64_t examples, batch_count;
    const pl_skipped_list *skipped_earlier; /* of the batch at hand */
    pl_output_file *file;
    pl_bytes text;
    pl_summary summary;
} results_writer;

static bool open_output(results_writer *w, const char *path, pl_error *err)
{
    if (w->options.form != PL_WRITE_RESULTS && w->options.form != PL_WRITE_TAPE)
        return (w->file = pl_output_open(path, false, err));
    pl_header header = {0};
    pl_header_describe(&header, w->options.form == PL_WRITE_TAPE ? "tape" : "results", w->session->checkpoint->model);
    if (w->options.form == PL_WRITE_TAPE) {
        pl_tape_describe(&header, w->session);
        w->layout.lenient = true;
    }
    w->writer = pl_table_writer_open(path, &header, err);
    pl_header_free(&header);
    if (!w->writer)
        return false;
    pl_results_begin(&w->session->results, &w->session->graph); /* so that even an empty file has its datasets */
    return pl_results_make_table(&w->frame, &w->session->results, NULL, &w->layout, err);
}

static bool add_table(results_writer *w, pl_session *session, pl_error *err)
{
    if (!pl_results_make_table(&w->results, &session->results, session->infos.at, &w->layout, err))
        return false;
    if (w->options.form == PL_WRITE_TAPE)
        pl_tape_add_calls(&w->results, session, w->batch_count++);
    return pl_table_copy_examples(&w->frame, &w->results, 0, w->results.examples, err);
}

static bool flush(results_writer *w, pl_error *err)
{
    bool ok = w->writer ? pl_table_writer_put(w->writer, &w->frame, err)
                        : pl_output_write(w->file, w->text.at, w->text.count, err);
    pl_table_clear(&w->frame);
    w->text.count = 0;
    return ok;
}

static bool digest(void *context, pl_session *session, pl_bytes *text, pl_error *err)
{
    const results_writer *w = context;
    if (w->options.form == PL_WRITE_TEXT)
        return pl_results_put_text(text, w->options.predictions, &session->results, session->infos.at, err);
    return w->options.form != PL_WRITE_JSON || pl_results_put_json(text, &session->results, session->infos.at, err);
}

static void note_skipped(void *context, const pl_skipped_list *skipped)
{
    ((results_writer *)context)->skipped_earlier = skipped;
}

static void put_error(results_writer *w, const pl_skipped *skipped)
{
    if (w->options.form == PL_WRITE_JSON) {
        pl_printf(&w->text, "{\"id\":%lld,\"error\":", (long long)skipped->id);
        pl_put_json_string(&w->text, skipped->cause);
        pl_printf(&w->text, "}");
    }
    pl_printf(&w->text, "\n");
}

/* `text` has a line for each good example. The others get theirs in between, in the order of the input. */
static void put_answers(results_writer *w, const pl_session *session, pl_str text)
{
    const pl_skipped_list *earlier = w->skipped_earlier, *own = &session->skipped;
    size_t count = session->infos.count + own->count;
    for (size_t place = 0, next_earlier = 0, next_own = 0;; place++) {
        while (next_earlier < earlier->count &&
               (place == count || earlier->at[next_earlier].place <= w->examples + (int64_t)place))
            put_error(w, &earlier->at[next_earlier++]);
        if (place == count)
            return;
        if (next_own < own->count && own->at[next_own].place == (int64_t)(place - next_own)) {
            put_error(w, &own->at[next_own++]);
            continue;
        }
        size_t length = (size_t)((const char *)memchr(text.at, '\n', text.length) + 1 - text.at);
        pl_put(&w->text, (pl_str){text.at, length});
        text = (pl_str){text.at + length, text.length - length};
    }
}

static bool deliver(void *context, pl_session *session, pl_str text, bool idle, pl_error *err)
{
    results_writer *w = context;
    if (w->options.form == PL_WRITE_SUMMARY)
        pl_summary_add(&w->summary, &session->results);
    if (w->options.answers_skipped && w->skipped_earlier->count + session->skipped.count)
        put_answers(w, session, text);
    else
        pl_put(&w->text, text);
    w->examples += (int64_t)(session->infos.count + session->skipped.count);
    w->options.progress(w->options.context, w->examples);
    if (w->writer && session->infos.count && !add_table(w, session, err))
        return false;
    return (w->text.count + pl_table_bytes(&w->frame) < PL_FRAME_BYTES && !idle && !w->options.prompt) || flush(w, err);
}

static bool finish(results_writer *w, pl_error *err)
{
    if (w->options.form == PL_WRITE_SUMMARY) {
        pl_printf(&w->text, "{");
        pl_summary_put_json(&w->text, &w->summary, w->session->checkpoint->model);
        pl_printf(&w->text, "}\n");
    }
    return flush(w, err) && (w->writer ? pl_table_writer_finish(w->writer, err) : pl_output_finish(w->file, err));
}

bool pl_run_forward(pl_session *session, pl_batches *batches, const pl_forward_options *options, const char *path,
                    pl_error *err)
{
    results_writer w = {.session = session, .options = *options};
    pl_lane_work work = {.digest = digest, .deliver = deliver, .context = &w, .note_skipped = note_skipped};
    session->keeps_history = session->unsliced = options->form == PL_WRITE_TAPE; /* it has one plan for each batch */
    bool ok = open_output(&w, path, err) && pl_run_lanes(session, batches, &work, err) && finish(&w, err);
    pl_table_writer_free(w.writer);
    pl_table_free(&w.results);
    pl_table_free(&w.frame);
    pl_results_layout_free(&w.layout);
    pl_output_free(w.file);
    pl_release(&w.text);
    pl_summary_free(&w.summary);
    return ok;
}
