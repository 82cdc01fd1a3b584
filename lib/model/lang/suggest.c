#include "model/lang/suggest.h"

#include <ctype.h>

enum { LONGEST = 48 };

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn one into the other. Case is free. */
static int edit_distance(pl_str a, pl_str b)
{
    int cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            int least = (int)(i + j);
            if (i && j) {
                least = 1 + PL_MIN(cost[i - 1][j], cost[i][j - 1]);
                least = PL_MIN(least, cost[i - 1][j - 1] + !alike(a.at[i - 1], b.at[j - 1]));
            }
            if (i > 1 && j > 1 && alike(a.at[i - 1], b.at[j - 2]) && alike(a.at[i - 2], b.at[j - 1]))
                least = PL_MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[a.length][b.length];
}

void pl_suggest_offer(pl_suggestion *suggestion, pl_str candidate)
{
    pl_str typed = suggestion->typed;
    if (typed.length > LONGEST || candidate.length > LONGEST || pl_str_equal(typed, candidate))
        return;
    int distance = edit_distance(typed, candidate);
    if (distance <= (int)typed.length / 3 && (!suggestion->best.length || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void pl_suggest_offer_all(pl_suggestion *suggestion, const pl_names *candidates)
{
    pl_each(name, &candidates->names)
        pl_suggest_offer(suggestion, *name);
}

void pl_suggest_tell(const pl_suggestion *suggestion, pl_error *err)
{
    if (suggestion->best.length)
        pl_error_set(err, "%s; did you mean '%.*s'?", err->text, PL_STR_ARG(suggestion->best));
}
