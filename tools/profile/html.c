/* The report as one page that needs no script and no other file. */
#include "profile/charts.h"
#include "profile/report.h"

static const char style[] =
    ":root { color-scheme: light dark; --faint: #8884 }\n"
    "body { font: 14px/1.45 system-ui, sans-serif; max-width: 1080px; margin: 20px auto; padding: 0 16px }\n"
    "h1 { font-size: 22px; margin: 0 0 10px } h2 { font-size: 15px; margin: 14px 0 4px }\n"
    ".columns { display: flex; flex-wrap: wrap; gap: 0 40px } .columns > * { flex: 1 1 440px; overflow-x: auto }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "td, th { padding: 2px 14px 2px 0; text-align: left; vertical-align: top }\n"
    ".facts td:first-child, th { font-weight: 600; white-space: nowrap }\n"
    ".figures { width: 100% } .figures tr { border-bottom: 1px solid var(--faint) }\n"
    ".figures tr > * + * { text-align: right; white-space: nowrap }\n"
    ".bar { display: inline-block; width: 64px; height: 9px; margin-left: 6px; background: var(--faint) }\n"
    ".bar i { display: block; height: 100%; background: #4e79a7 }\n"
    ".legend { margin: 2px 0 6px } .legend span { margin-right: 10px; white-space: nowrap }\n"
    ".legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; background: currentColor }\n"
    "svg { display: block; width: 100%; fill: currentColor; font-size: 11px } svg g { fill: currentColor }\n"
    "#sweep { max-width: 560px } .grid { stroke: var(--faint) } .step:hover { opacity: .55 }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 2 } ul { margin: 0; padding-left: 18px }\n";

static const char *const colours[CHART_COLOURS] = {"#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2",
                                                   "#b07aa1", "#edc948", "#9c755f", "#ff9da7", "#bab0ac"};

static void put_head(pl_bytes *out, const char *title)
{
    pl_printf(out, "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
                   "<meta name=viewport content='width=device-width'>\n<title>Profile of ");
    put_escaped(out, title);
    pl_printf(out, "</title>\n<style>\n%s", style);
    for (int i = 0; i < CHART_COLOURS; i++)
        pl_printf(out, ".c%d { color: %s }\n", i, colours[i]);
    pl_printf(out, "</style>\n<h1>Profile of ");
    put_escaped(out, title);
    pl_printf(out, "</h1>\n");
}

static void put_table(pl_bytes *out, const report_table *table)
{
    pl_printf(out, "<section>");
    if (table->title)
        pl_printf(out, "<h2>%s</h2>\n", table->title);
    pl_printf(out, "<table class=%s>", table->headed ? "figures" : "facts");
    for (size_t i = 0; i < table->entries.count; i++) {
        const report_entry *entry = &table->entries.at[i];
        pl_printf(out, "%s<%s>", i % table->columns ? "" : "\n<tr>", table->headed && i < table->columns ? "th" : "td");
        put_escaped(out, entry->text);
        if (entry->bar >= 0)
            pl_printf(out, "<span class=bar><i style='width: %.1f%%'></i></span>", 100 * entry->bar);
    }
    pl_printf(out, "\n</table></section>\n");
}

void report_put_html(pl_bytes *out, const report *r)
{
    const pl_profile *profile = r->profile;
    put_head(out, r->title);
    pl_printf(out, "<div class=columns><div>\n");
    put_table(out, r->tables.at);
    pl_printf(out, "<h2>What would help most</h2>\n<ul>");
    pl_each(advice, &profile->advice) {
        pl_printf(out, "<li>");
        put_escaped(out, *advice);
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
