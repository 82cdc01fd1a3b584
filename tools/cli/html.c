#include "cli/html.h"

#include <math.h>

enum { LEFT = 56, RIGHT = 16, TOP = 8, BOTTOM = 34 }; /* a plot's margins */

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

static const char *const colours[HTML_COLOURS] = {"#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2",
                                                  "#b07aa1", "#edc948", "#9c755f", "#ff9da7", "#bab0ac"};

void html_put_head(pl_bytes *out, const char *kind, const char *name)
{
    pl_printf(out,
              "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
              "<meta name=viewport content='width=device-width'>\n<title>%s",
              kind);
    html_put_escaped(out, name);
    pl_printf(out, "</title>\n<style>\n%s", style);
    for (int i = 0; i < HTML_COLOURS; i++)
        pl_printf(out, ".c%d { color: %s }\n", i, colours[i]);
    pl_printf(out, "</style>\n<h1>%s", kind);
    html_put_escaped(out, name);
    pl_printf(out, "</h1>\n");
}

void html_put_escaped(pl_bytes *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            pl_printf(out, "&#%d;", *text);
        else
            pl_put(out, (pl_str){text, 1});
    }
}

void html_put_key(pl_bytes *out, size_t colour, const char *name)
{
    pl_printf(out, "<span><i class=c%zu></i>", colour % HTML_COLOURS);
    html_put_escaped(out, name);
    pl_printf(out, "</span> ");
}

html_plot html_open_plot(pl_bytes *out, const char *id, int width, double height, const char *across, const char *up)
{
    html_plot p = {out, width - LEFT - RIGHT, height};
    pl_bytes label = {0};
    pl_put(&label, pl_str_of(""));
    html_put_escaped(&label, up);
    pl_printf(out, "<svg id=%s role=img aria-label='%s by %s' viewBox='%d %d %d %.0f'>\n", id, label.at, across, -LEFT,
              -TOP, width, TOP + height + BOTTOM);
    pl_printf(out, "<text x=%.0f y=%.0f text-anchor=middle>%s</text>\n", p.width / 2, height + BOTTOM - 4, across);
    pl_printf(out, "<text transform='rotate(-90)' x=%.0f y=%d text-anchor=middle>%s</text>\n", -height / 2, 10 - LEFT,
              label.at);
    pl_release(&label);
    return p;
}

void html_tick_across(html_plot p, double place, double value)
{
    pl_printf(p.out, "<text x=%.1f y=%.0f text-anchor=middle>%g</text>\n", place * p.width, p.height + 15, value);
}

void html_tick_up(html_plot p, double place, double value)
{
    double y = (1 - place) * p.height;
    pl_printf(p.out, "<path class=grid d='M0 %.1fH%.0f'/><text x=-6 y=%.1f text-anchor=end>%g</text>\n", y, p.width,
              y + 4, value);
}

double html_round_stride(double range, int most)
{
    double power = pow(10, floor(log10(range / most)));
    double wanted = range / most / power;
    return power * (wanted <= 1 ? 1 : wanted <= 2 ? 2 : wanted <= 5 ? 5 : 10);
}
