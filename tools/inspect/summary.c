/* What a file is, and the model in it. */
#include "inspect/inspect.h"

#include "model/weights/checkpoint.h"
#include "model/weights/tensors.h"

#include <inttypes.h>

enum { LABEL_WIDTH = 11, LONGEST_VALUE = 100 };

typedef enum { EXAMPLES, BATCHES, CALLS, STEPS, WEIGHTS, COUNTS } count_name;
static const char *const count_names[COUNTS] = {"examples", "batches", "calls", "steps", "weights"};

typedef struct {
    pl_table forms; /* columns without data, whose `rows` count all that were seen */
    int64_t counts[COUNTS];
    int64_t batch, batch_steps; /* the last one seen */
} totals;

static void count_steps(totals *seen, const pl_table *frame)
{
    const pl_column *steps = pl_table_find(frame, "steps");
    bool has_steps = steps && steps->layout == PL_RAGGED && steps->dtype == PL_I32 && !steps->row.rank;
    for (size_t example = 0; example < frame->examples; example++) {
        int64_t batch = inspect_number(frame, "batch", example);
        if (batch != seen->batch) {
            seen->counts[BATCHES]++;
            seen->batch = batch;
            seen->batch_steps = 0;
        }
        size_t count = 0;
        const int32_t *step = has_steps ? pl_column_rows(steps, example, &count) : NULL;
        int64_t before = seen->batch_steps;
        for (size_t i = 0; i < count; i++)
            seen->batch_steps = PL_MAX(seen->batch_steps, (int64_t)step[i] + 1);
        seen->counts[STEPS] += seen->batch_steps - before;
    }
}

static bool count_frame(inspection *in, const pl_table *frame, void *context, pl_error *err)
{
    (void)err;
    totals *seen = context;
    seen->counts[EXAMPLES] += (int64_t)frame->examples;
    pl_each(place, &frame->columns) {
        const pl_column *column = *place;
        pl_column *form = pl_table_column(&seen->forms, column->name, column->dtype, column->layout, &column->row);
        form->rows += column->rows;
        form->scalar = column->scalar;
        if (inspect_holds_calls(in) && !strcmp(column->name, "calls"))
            seen->counts[CALLS] += (int64_t)column->rows;
        if (pl_name_in_group(column->name, "params"))
            seen->counts[WEIGHTS] += (int64_t)column->rows * pl_shape_size(&column->row);
    }
    count_steps(seen, frame);
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(pl_column *const *)a)->name, (*(pl_column *const *)b)->name);
}

static void put_shape(pl_bytes *out, const pl_column *form)
{
    pl_printf(out, "[");
    if (!form->scalar)
        pl_printf(out, "%zu", form->rows);
    for (int i = 0; i < form->row.rank; i++)
        pl_printf(out, ", %" PRId64, form->row.dim[i]);
    pl_printf(out, "]");
}

static bool is_shown(const totals *seen, const inspection *in, int count)
{
    return seen->counts[count] || (count == EXAMPLES && strcmp(in->kind, "checkpoint") != 0);
}

/* The others have lines of their own. */
static bool is_plain_attribute(const pl_attribute *attribute)
{
    static const char *const special[] = {"kind", "model", "constants", "columns", PL_FORMAT_ATTRIBUTE};
    for (size_t i = 0; i < PL_COUNT(special); i++)
        if (!strcmp(attribute->name, special[i]))
            return false;
    return true;
}

/* On one line, and harmless to a terminal. */
static void put_tamed(pl_bytes *out, const char *text)
{
    size_t length = strlen(text);
    while (length && text[length - 1] == '\n')
        length--;
    size_t shown = PL_MIN(length, (size_t)LONGEST_VALUE);
    while (shown < length && pl_continues_character(text[shown]))
        shown++;
    for (size_t i = 0, line; i < shown; i += line + 1) {
        line = PL_MIN(strcspn(text + i, "\n"), shown - i);
        pl_printf(out, i ? ", " : "");
        pl_put_printable(out, (pl_str){text + i, line});
    }
    pl_printf(out, shown < length ? "..." : "");
}

static void put_padded(pl_bytes *out, const char *text, size_t width)
{
    put_tamed(out, text);
    pl_printf(out, "%*s", (int)(width - PL_MIN(width, strlen(text)) + 1), "");
}

static void put_line(pl_bytes *out, const char *label, const char *text)
{
    put_padded(out, label, LABEL_WIDTH);
    put_tamed(out, text);
    pl_printf(out, "\n");
}

static void put_datasets(pl_bytes *out, const pl_table *forms)
{
    size_t width = 0;
    pl_each(form, &forms->columns)
        width = PL_MAX(width, strlen((*form)->name));
    pl_printf(out, "datasets\n");
    pl_each(form, &forms->columns) {
        pl_printf(out, "  /");
        put_padded(out, (*form)->name, width + 1);
        pl_printf(out, "%-7s %-8s ", pl_layout_name((*form)->layout), pl_dtype_name((*form)->dtype));
        put_shape(out, *form);
        pl_printf(out, "\n");
    }
}

static const char *container_name(const inspection *in)
{
    return pl_table_reader_examples(in->reader) < 0 ? "stream" : "file";
}

static void put_text(inspection *in, const pl_model *model, const totals *seen)
{
    pl_bytes *out = &in->text;
    put_line(out, container_name(in), pl_table_reader_name(in->reader));
    put_line(out, "kind", in->kind);
    put_line(out, "version", PL_FORMAT_VERSION);
    if (model)
        put_line(out, "model", model->source.files.at[0].name);
    for (size_t i = 0; model && i < model->constants.count; i++) {
        pl_printf(out, "%-*s %s=", i ? 0 : LABEL_WIDTH, i ? "" : "constants", model->constants.at[i].name);
        pl_value_put_json(out, model->constants.at[i].content);
        pl_printf(out, i + 1 == model->constants.count ? "\n" : "");
    }
    pl_each(attribute, pl_table_reader_header(in->reader))
        if (is_plain_attribute(attribute))
            put_line(out, attribute->name, attribute->text);
    for (int i = 0; i < COUNTS; i++)
        if (is_shown(seen, in, i))
            pl_printf(out, "%-*s %" PRId64 "\n", LABEL_WIDTH, count_names[i], seen->counts[i]);
    put_datasets(out, &seen->forms);
}

static void put_json(inspection *in, const pl_model *model, const totals *seen)
{
    pl_bytes *out = &in->text;
    pl_printf(out, "{");
    inspect_put_member(out, "name", pl_table_reader_name(in->reader));
    inspect_put_member(out, "container", container_name(in));
    inspect_put_member(out, "kind", in->kind);
    pl_printf(out, ",\"version\":" PL_FORMAT_VERSION);
    if (model) {
        inspect_put_member(out, "model", model->source.files.at[0].name);
        pl_put_json_key(out, "constants");
        pl_put_constants_json(out, model->constants.at, model->constants.count);
    }
    for (int i = 0; i < COUNTS; i++)
        if (is_shown(seen, in, i))
            pl_put_json_number(out, count_names[i], (double)seen->counts[i]);
    pl_printf(out, ",\"notes\":{");
    pl_each(attribute, pl_table_reader_header(in->reader))
        if (is_plain_attribute(attribute))
            inspect_put_member(out, attribute->name, attribute->text);
    pl_printf(out, "},\"datasets\":{");
    pl_each(form, &seen->forms.columns) {
        pl_put_json_key(out, (*form)->name);
        pl_printf(out, "{");
        inspect_put_member(out, "layout", pl_layout_name((*form)->layout));
        inspect_put_member(out, "type", pl_dtype_name((*form)->dtype));
        pl_put_json_key(out, "shape");
        put_shape(out, *form);
        pl_printf(out, "}");
    }
    pl_printf(out, "}}\n");
}

bool inspect_summary(inspection *in, pl_error *err)
{
    bool has_model = pl_header_get(pl_table_reader_header(in->reader), "model");
    pl_model *model = has_model ? inspect_load_model(in, err) : NULL;
    totals seen = {.batch = -1};
    bool ok = (model || !has_model) && inspect_frames(in, count_frame, &seen, err);
    if (seen.forms.columns.count)
        qsort((void *)seen.forms.columns.at, seen.forms.columns.count, sizeof(pl_column *), by_name);
    if (ok)
        (in->form == INSPECT_JSON ? put_json : put_text)(in, model, &seen);
    pl_table_free(&seen.forms);
    pl_model_free(model);
    return ok;
}

static void put_source(pl_bytes *out, const pl_source *source)
{
    pl_each(file, &source->files) {
        if (file != source->files.at) {
            pl_printf(out, "\n# ---- imported: ");
            put_tamed(out, file->name);
            pl_printf(out, "\n");
        }
        pl_put(out, pl_str_of(file->text));
    }
    pl_each(define, &source->defines) {
        pl_printf(out, "%s# -D %s=", out->count && pl_last(out) != '\n' ? "\n" : "", define->name);
        put_tamed(out, define->text);
        pl_printf(out, "\n");
    }
}

bool inspect_source(inspection *in, pl_error *err)
{
    pl_table_reader_place(in->reader, inspect_keep_prefix, NULL);
    pl_model *model = inspect_frames(in, NULL, NULL, err) ? inspect_load_model(in, err) : NULL;
    if (!model)
        return false;
    (in->form == INSPECT_JSON ? pl_source_put_json : put_source)(&in->text, &model->source);
    pl_printf(&in->text, in->form == INSPECT_JSON ? "\n" : "");
    pl_model_free(model);
    return true;
}
