#include "io/read/nested.h"

#include "io/read/words.h"

typedef struct {
    pl_nested *nested;
    const pl_nesting *syntax;
    pl_lines *lines;
    int64_t depth;
    pl_lines_mark restart; /* just before the first later line that might start an example; line 0 if none */
    bool flush;            /* this example's lines are taken not to be indented */
    bool indented;         /* but one has been */
    bool flawed;           /* a line is not UTF-8, and `err` says so */
} gathering;

static bool might_start_example(const gathering *g)
{
    pl_str line = g->lines->line;
    size_t indent = pl_indent(line);
    return indent < line.length && indent <= g->nested->margin &&
           (!line.at[indent] || !strchr(g->syntax->never_first, line.at[indent]));
}

static pl_read_status find_first_line(gathering *g, pl_error *err)
{
    for (;;) {
        pl_read_status status = pl_lines_next_filled(g->lines, err);
        if (status == PL_READ_END || status == PL_READ_FAILED)
            return status;
        if (g->nested->in_bad_example && !might_start_example(g))
            continue;
        if (!g->syntax->is_comment || !g->syntax->is_comment(pl_trim(g->lines->line)))
            return status;
    }
}

/* Whether the current line, which might start an example, is better taken as part of the open one. */
static bool belongs(gathering *g, pl_lines_mark before)
{
    if (!g->restart.number)
        g->restart = before;
    if (g->lines->number <= g->nested->strict_until)
        return false;
    bool expected = g->syntax->expects_more(pl_trim((pl_str){pl_lines_held(g->lines).at, before.length}));
    if (g->syntax->separated)
        return expected;
    g->flush |= expected;
    return g->flush && !g->indented;
}

/* A stray closing bracket ends an indented example early, and its other lines would pass for examples. */
static bool may_have_more_lines(const gathering *g)
{
    return !g->syntax->separated && !g->depth && g->lines->number > g->nested->first_line && !pl_lines_idle(g->lines);
}

/* Reads lines until the example is balanced or cannot be. False if reading fails. */
static bool take_lines(gathering *g, pl_error *err)
{
    while (g->depth > 0 || may_have_more_lines(g)) {
        pl_lines_mark before = pl_lines_here(g->lines);
        pl_read_status status =
            (before.number == g->nested->first_line ? pl_lines_continue : pl_lines_next)(g->lines, err);
        if (status == PL_READ_FAILED)
            return false;
        if (!g->depth && (status != PL_READ_EXAMPLE || !pl_trim(g->lines->line).length || might_start_example(g))) {
            pl_lines_go_back(g->lines, before);
            break;
        }
        if (status == PL_READ_END || (might_start_example(g) && !belongs(g, before)))
            break;
        g->flawed |= status == PL_READ_BAD;
        g->indented |= !g->restart.number && pl_trim(g->lines->line).length;
        g->depth += g->syntax->balance(g->lines->line);
    }
    return true;
}

static pl_read_status unbalanced(gathering *g, pl_error *err)
{
    pl_lines *lines = g->lines;
    int64_t first = g->nested->first_line;
    if (g->depth < 0) {
        g->nested->in_bad_example = lines->number > first;
        if (!g->nested->in_bad_example)
            return pl_bad_on(err, lines, first, "unbalanced brackets: one closes that was not opened");
        return pl_bad_on(err, lines, first, "unbalanced brackets: one closes on line %lld that was not opened",
                         (long long)lines->number);
    }
    if (!g->restart.number)
        return pl_bad_on(err, lines, first, "unbalanced brackets: one is still open at the end of the input");
    g->nested->strict_until = PL_MAX(g->nested->strict_until, lines->number - 1);
    pl_lines_go_back(lines, g->restart);
    return pl_bad_on(err, lines, first, "unbalanced brackets: one is still open where the next unindented line starts");
}

pl_read_status pl_nested_next(pl_nested *nested, const pl_nesting *syntax, pl_lines *lines, pl_error *err)
{
    gathering g = {nested, syntax, lines, .flush = nested->layout != PL_LAYOUT_INDENTED};
    pl_read_status status = find_first_line(&g, err);
    if (status == PL_READ_END || status == PL_READ_FAILED)
        return status;
    pl_lines_hold(lines);
    nested->in_bad_example = false;
    nested->margin = pl_indent(lines->line);
    nested->first_line = lines->number;
    g.flawed = status == PL_READ_BAD;
    g.depth = syntax->balance(lines->line);
    if (!take_lines(&g, err))
        return PL_READ_FAILED;
    if (g.depth)
        return unbalanced(&g, err);
    lines->impatient &= lines->number == nested->first_line; /* this writer does use several lines */
    if (g.restart.number)
        nested->layout = PL_LAYOUT_FLUSH;
    else if (nested->layout == PL_LAYOUT_UNKNOWN)
        nested->layout = PL_LAYOUT_INDENTED;
    return g.flawed ? PL_READ_BAD : PL_READ_EXAMPLE;
}
