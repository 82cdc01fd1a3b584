#include "cli/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, USUAL_COLUMNS = 80 };
static const double SECONDS_BETWEEN_DRAWS = 0.1;

void cli_progress_show(cli_progress *bar, int64_t done, const char *label, const char *detail)
{
    double now = pl_seconds();
    if (!bar->start) {
        bar->start = bar->drawn = now;
        bar->first = done;
    }
    if (now - bar->drawn < SECONDS_BETWEEN_DRAWS)
        return;
    bar->drawn = now;
    if (!isatty(STDERR_FILENO))
        return;
    double rate = (double)(done - bar->first) / (now - bar->start);
    pl_bytes line = {0};
    pl_printf(&line, "%s", label);
    if (bar->total > 0) {
        int filled = (int)(BAR_WIDTH * PL_MIN(done, bar->total) / bar->total);
        pl_printf(&line, "[%.*s%*s] %3d%%", filled, "####################", BAR_WIDTH - filled, "",
                  (int)(100 * done / bar->total));
    } else {
        pl_printf(&line, "%" PRId64 " examples", done);
    }
    pl_printf(&line, "  %.0f/s%s", rate, detail);
    if (bar->total > 0 && rate > 0) {
        int64_t left = (int64_t)((double)(bar->total - done) / rate + 0.5);
        pl_printf(&line, "  %" PRId64 ":%02d left", left / 60, (int)(left % 60));
    }
    struct winsize window = {0};
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || !window.ws_col ? USUAL_COLUMNS : window.ws_col;
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line.at);
    bar->shown = true;
    pl_release(&line);
}

void cli_progress_end(cli_progress *bar)
{
    if (bar->shown)
        fputs("\r\033[K", stderr);
    *bar = (cli_progress){.total = bar->total};
}
