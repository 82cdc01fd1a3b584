/* Pages with plots as inline SVG, which need no script and no other file. */
#ifndef CLI_HTML_H
#define CLI_HTML_H

#include "base/text.h"

/* The style sheet's classes c0, c1 and so on set the current colour. */
enum { HTML_COLOURS = 10 };
enum { HTML_WIDE = 1080, HTML_NARROW = 520 }; /* of a plot: the page, or one of two columns */

/* The title is `kind` and then `name`. */
void html_put_head(pl_bytes *out, const char *kind, const char *name);
void html_put_escaped(pl_bytes *out, const char *text);
void html_put_key(pl_bytes *out, size_t colour, const char *name); /* of a legend */

/* The area inside the axes. */
typedef struct {
    pl_bytes *out;
    double width, height;
} html_plot;

/* The caller closes the <svg>. */
html_plot html_open_plot(pl_bytes *out, const char *id, int width, double height, const char *across, const char *up);
/* Places are shares of the plot, from the left and from the bottom. */
void html_tick_across(html_plot p, double place, double value);
void html_tick_up(html_plot p, double place, double value);
/* 1, 2 or 5 times a power of ten that cuts `range` into at most `most` parts. */
double html_round_stride(double range, int most);

#endif
