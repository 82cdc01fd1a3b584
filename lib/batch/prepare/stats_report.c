/* Statistics as a table for people, and as JSON. */
#include "batch/prepare/stats.h"

enum { NAME_WIDTH = 24, LABELS_SHOWN = 20 };

typedef struct {
    pl_str text;
    int64_t count;
} label;

static int most_frequent_first(const void *a, const void *b)
{
    const label *left = a;
    const label *right = b;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return strcmp(left->text.at, right->text.at);
}

/* Returns how many there are. */
static size_t sort_labels(const pl_field_stats *field, label labels[PL_MOST_LABELS])
{
    size_t count = field->many ? 0 : field->label_counts.count;
    for (size_t i = 0; i < count; i++)
        labels[i] = (label){field->labels.names.at[i], field->label_counts.at[i]};
    qsort(labels, count, sizeof *labels, most_frequent_first);
    return count;
}

static long long example_count(const pl_stats *stats)
{
    return PL_MAX(stats->values, stats->walks);
}

static double unknown_rate(pl_vocab_stats vocab)
{
    return vocab.uses ? (double)vocab.unknown / (double)vocab.uses : 0;
}

/* Quotes only what would otherwise be unclear, or would reach the terminal as a control character. */
static void put_plain(pl_bytes *out, pl_str text)
{
    bool plain = text.length > 0;
    for (size_t i = 0; i < text.length; i++)
        plain &= (unsigned char)text.at[i] > ' ' && text.at[i] != ',' && text.at[i] != '"';
    (plain ? pl_put : pl_put_json_string)(out, text);
}

static void start_row(pl_bytes *out, pl_str name, const char *what)
{
    size_t start = out->count;
    put_plain(out, name);
    int used = (int)PL_MIN(out->count - start, (size_t)NAME_WIDTH);
    pl_printf(out, "%*s %-8s", NAME_WIDTH - used, "", what);
}

static void spread_row(pl_bytes *out, pl_str name, const char *what, pl_spread spread, bool with_total)
{
    if (!spread.count)
        return;
    start_row(out, name, what);
    pl_printf(out, "%10lld  from %.9g to %.9g, mean %.4g", (long long)spread.count, spread.least, spread.most,
              spread.sum / (double)spread.count);
    if (with_total)
        pl_printf(out, ", total %.0f", spread.sum);
    pl_printf(out, "\n");
}

static void field_rows(pl_bytes *out, pl_str name, const pl_field_stats *field)
{
    label labels[PL_MOST_LABELS];
    size_t count = sort_labels(field, labels);
    spread_row(out, name, "lists", field->lengths, true);
    spread_row(out, name, "numbers", field->numbers, false);
    if (field->strings || (count && (!field->numbers.count || count <= LABELS_SHOWN))) {
        int64_t total = 0;
        for (size_t i = 0; i < count; i++)
            total += labels[i].count;
        start_row(out, name, count ? "labels" : "strings");
        pl_printf(out, "%10lld", (long long)(count ? total : field->strings));
        if (count)
            pl_printf(out, "  %zu distinct:", count);
        for (size_t i = 0; i < PL_MIN(count, (size_t)LABELS_SHOWN); i++) {
            pl_printf(out, i ? ", " : " ");
            put_plain(out, labels[i].text);
            pl_printf(out, " (%lld)", (long long)labels[i].count);
        }
        pl_printf(out, count > LABELS_SHOWN ? ", ...\n" : "\n");
    }
    if (field->nulls) {
        start_row(out, name, "nulls");
        pl_printf(out, "%10lld\n", (long long)field->nulls);
    }
}

void pl_stats_put_text(pl_bytes *out, const pl_stats *stats)
{
    start_row(out, pl_str_of("examples"), "");
    pl_printf(out, "%10lld\n", example_count(stats));
    spread_row(out, pl_str_of("depth"), "", stats->depths, false);
    spread_row(out, pl_str_of("calls"), "", stats->calls, true);
    for (size_t i = 0; i < stats->fields.count; i++)
        field_rows(out, stats->field_names.names.at[i], &stats->fields.at[i]);
    for (size_t i = 0; stats->model && i < stats->model->vocabs.count; i++) {
        pl_vocab_stats vocab = stats->vocab_stats[i];
        start_row(out, pl_str_of(stats->model->vocabs.at[i].name), "lookups");
        pl_printf(out, "%10lld", (long long)vocab.uses);
        if (stats->vocabs)
            pl_printf(out, "  %lld unknown (%.2f%%)", (long long)vocab.unknown, 100 * unknown_rate(vocab));
        pl_printf(out, "\n");
    }
}

static void open_object(pl_bytes *out, pl_str name)
{
    pl_put_json_key(out, name.at);
    pl_push(out, '{');
}

static void put_spread(pl_bytes *out, const char *name, pl_spread spread)
{
    if (!spread.count)
        return;
    open_object(out, pl_str_of(name));
    pl_put_json_number(out, "count", (double)spread.count);
    pl_put_json_number(out, "min", spread.least);
    pl_put_json_number(out, "max", spread.most);
    pl_put_json_number(out, "mean", spread.sum / (double)spread.count);
    pl_put_json_number(out, "total", spread.sum);
    pl_push(out, '}');
}

static void put_field(pl_bytes *out, pl_str name, const pl_field_stats *field)
{
    open_object(out, name);
    put_spread(out, "lists", field->lengths);
    put_spread(out, "numbers", field->numbers);
    pl_put_json_number(out, "strings", (double)field->strings);
    pl_put_json_number(out, "nulls", (double)field->nulls);
    label labels[PL_MOST_LABELS];
    size_t count = sort_labels(field, labels);
    if (count) {
        open_object(out, pl_str_of("labels"));
        for (size_t i = 0; i < count; i++)
            pl_put_json_number(out, labels[i].text.at, (double)labels[i].count);
        pl_push(out, '}');
    }
    pl_push(out, '}');
}

void pl_stats_put_json(pl_bytes *out, const pl_stats *stats)
{
    pl_printf(out, "{\"examples\":%lld", example_count(stats));
    put_spread(out, "depth", stats->depths);
    put_spread(out, "calls", stats->calls);
    open_object(out, pl_str_of("fields"));
    for (size_t i = 0; i < stats->fields.count; i++)
        put_field(out, stats->field_names.names.at[i], &stats->fields.at[i]);
    pl_push(out, '}');
    open_object(out, pl_str_of("vocabularies"));
    for (size_t i = 0; stats->model && i < stats->model->vocabs.count; i++) {
        open_object(out, pl_str_of(stats->model->vocabs.at[i].name));
        pl_put_json_number(out, "lookups", (double)stats->vocab_stats[i].uses);
        if (stats->vocabs) {
            pl_put_json_number(out, "unknown", (double)stats->vocab_stats[i].unknown);
            pl_put_json_number(out, "unknown_rate", unknown_rate(stats->vocab_stats[i]));
        }
        pl_push(out, '}');
    }
    pl_printf(out, "}}\n");
}
