#include "model/weights/rates.h"

#include <float.h>
#include <math.h>

static const struct {
    const char *name, *form;
    int least, most; /* numbers after the name */
} curves[] = {
    [PL_RATE_CONSTANT] = {"constant", "", 0, 0},
    [PL_RATE_LINEAR] = {"linear", ":SPAN[:FACTOR]", 1, 2},
    [PL_RATE_COSINE] = {"cosine", ":SPAN[:FACTOR]", 1, 2},
    [PL_RATE_STEP] = {"step", ":SPAN:FACTOR", 2, 2},
    [PL_RATE_EXPONENTIAL] = {"exponential", ":SPAN:FACTOR", 2, 2},
    [PL_RATE_INVERSE_SQRT] = {"inverse-sqrt", ":SPAN", 1, 1},
};

static bool take_number(const char **text, char mark, double *number)
{
    if (**text != mark)
        return false;
    char *end;
    *number = strtod(*text + 1, &end);
    if (end == *text + 1)
        return false;
    *text = end;
    return true;
}

static bool take_unit(const char **text, const char *unit)
{
    if (strncmp(*text, unit, strlen(unit)) != 0)
        return false;
    *text += strlen(unit);
    *text += **text == 's';
    return true;
}

static bool take_numbers(pl_rate_schedule *schedule, const char *text)
{
    int count = 0;
    if (take_number(&text, ':', &schedule->end)) {
        double first = schedule->end;
        if (take_number(&text, '-', &schedule->end))
            schedule->start = first;
        schedule->by_epoch = !take_unit(&text, "step") && take_unit(&text, "epoch");
        count = 1 + take_number(&text, ':', &schedule->factor);
    }
    if (*text || count < curves[schedule->curve].least || count > curves[schedule->curve].most)
        return false;
    return !count || (schedule->start >= 0 && schedule->end > schedule->start && isfinite(schedule->end) &&
                      schedule->factor >= 0 && schedule->factor <= 1);
}

bool pl_rate_schedule_parse(pl_rate_schedule *schedule, const char *text, pl_error *err)
{
    pl_str name = {text, strcspn(text, ":")};
    for (size_t i = 0; i < PL_COUNT(curves); i++) {
        if (!pl_str_is(name, curves[i].name))
            continue;
        *schedule = (pl_rate_schedule){.curve = (pl_rate_curve)i};
        return take_numbers(schedule, text + name.length) ||
               pl_fail(err,
                       "'%s' is not %s%s, with a SPAN such as 500 (steps), 100-500 or 3epochs and a FACTOR from "
                       "0 to 1",
                       text, curves[i].name, curves[i].form);
    }
    return pl_fail(err, "'%.*s' is not constant, linear, cosine, step, exponential or inverse-sqrt", PL_STR_ARG(name));
}

void pl_rate_schedule_put(pl_bytes *out, const pl_rate_schedule *schedule)
{
    pl_printf(out, "%s", curves[schedule->curve].name);
    if (curves[schedule->curve].most > 0) {
        pl_printf(out, ":");
        if (schedule->start) {
            pl_put_double(out, schedule->start);
            pl_printf(out, "-");
        }
        pl_put_double(out, schedule->end);
        pl_printf(out, "%s", schedule->by_epoch ? "epochs" : "");
    }
    if (curves[schedule->curve].most > 1) {
        pl_printf(out, ":");
        pl_put_double(out, schedule->factor);
    }
}

bool pl_rate_schedule_equal(const pl_rate_schedule *a, const pl_rate_schedule *b)
{
    return a->curve == b->curve && a->by_epoch == b->by_epoch && a->start == b->start && a->end == b->end &&
           a->factor == b->factor;
}

static double time_of(const pl_rate_schedule *schedule, pl_rate_progress progress)
{
    return (double)(schedule->by_epoch ? progress.epochs : progress.steps);
}

bool pl_rate_schedule_finished(const pl_rate_schedule *schedule, pl_rate_progress progress)
{
    bool ends = schedule->curve == PL_RATE_LINEAR || schedule->curve == PL_RATE_COSINE;
    return ends ? time_of(schedule, progress) >= schedule->end
                : pl_rate_schedule_factor(schedule, progress) < FLT_EPSILON;
}

double pl_rate_schedule_factor(const pl_rate_schedule *schedule, pl_rate_progress progress)
{
    if (schedule->curve == PL_RATE_CONSTANT)
        return 1;
    double span = schedule->end - schedule->start;
    double done = fmax(0, time_of(schedule, progress) - schedule->start);
    double spans = done / span;
    switch (schedule->curve) {
    case PL_RATE_LINEAR:
        return schedule->factor + (1 - schedule->factor) * (1 - fmin(spans, 1));
    case PL_RATE_COSINE:
        return schedule->factor + (1 - schedule->factor) * (1 + cos(M_PI * fmin(spans, 1))) / 2;
    case PL_RATE_STEP:
        return pow(schedule->factor, floor(spans));
    case PL_RATE_EXPONENTIAL:
        return pow(schedule->factor, spans);
    default:
        return fmin(1, sqrt(span / (done + 1)));
    }
}
