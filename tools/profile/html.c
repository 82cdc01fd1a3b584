/* The report as one page that needs no script and no other file. */
#include "profile/charts.h"
#include "profile/report.h"

static void put_table(pl_bytes *out, const report_table *table)
{
    pl_printf(out, "<section>");
    if (table->title)
        pl_printf(out, "<h2>%s</h2>\n", table->title);
    pl_printf(out, "<table class=%s>", table->headed ? "figures" : "facts");
    for (size_t i = 0; i < table->entries.count; i++) {
        const report_entry *entry = &table->entries.at[i];
        pl_printf(out, "%s<%s>", i % table->columns ? "" : "\n<tr>", table->headed && i < table->columns ? "th" : "td");
        html_put_escaped(out, entry->text);
        if (entry->bar >= 0)
            pl_printf(out, "<span class=bar><i style='width: %.1f%%'></i></span>", 100 * entry->bar);
    }
    pl_printf(out, "\n</table></section>\n");
}

void report_put_html(pl_bytes *out, const report *r)
{
    const pl_profile *profile = r->profile;
    html_put_head(out, "Profile of ", r->title);
    pl_printf(out, "<div class=columns><div>\n");
    put_table(out, r->tables.at);
    pl_printf(out, "<h2>What would help most</h2>\n<ul>");
    pl_each(advice, &profile->advice) {
        pl_printf(out, "<li>");
        html_put_escaped(out, *advice);
    }
    pl_printf(out, "</ul></div>\n");
    if (profile->trials.count) {
        pl_printf(out, "<div>");
        put_sweep_curves(out, profile);
        pl_printf(out, "</div>");
    }
    pl_printf(out, "</div>\n");
    if (profile->first_batch_rows.count) {
        pl_printf(out, "<h2>The steps of the first batch</h2>\n");
        put_cell_legend(out, profile);
        put_timeline(out, profile);
        pl_printf(out, "<h2>Which examples share each step</h2>\n");
        put_sharing(out, profile);
    }
    for (size_t i = 1; i < r->tables.count; i++)
        put_table(out, &r->tables.at[i]);
    pl_printf(out, "</html>\n");
}
