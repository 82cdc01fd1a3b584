/* The report as aligned tables, for a terminal. */
#include "profile/report.h"

#include <math.h>

enum { BAR_WIDTH = 10, MOST_COLUMNS = 12 };

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += !pl_continues_character(*text);
    return width;
}

static void put_bar(pl_bytes *out, double share)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    long left = share < 0 ? 0 : lround(share * BAR_WIDTH * 8);
    pl_put(out, pl_str_of(" "));
    for (int i = 0; i < BAR_WIDTH; i++, left -= PL_MIN(left, 8))
        pl_put(out, pl_str_of(eighths[PL_MIN(left, 8)]));
}

static void end_line(pl_bytes *out)
{
    while (out->count && pl_last(out) == ' ')
        out->count--;
    pl_put(out, pl_str_of("\n"));
}

static void put_table(pl_bytes *out, const report_table *table)
{
    int widths[MOST_COLUMNS] = {0};
    bool barred[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < table->entries.count; i++) {
        size_t column = i % table->columns;
        widths[column] = PL_MAX(widths[column], width_of(table->entries.at[i].text));
        barred[column] |= table->entries.at[i].bar >= 0;
    }
    if (table->title)
        pl_printf(out, "\n%s\n", table->title);
    for (size_t i = 0; i < table->entries.count; i++) {
        const report_entry *entry = &table->entries.at[i];
        size_t column = i % table->columns;
        int padding = widths[column] - width_of(entry->text);
        int before = column && table->headed ? padding : 0;
        pl_printf(out, "  %*s", before, "");
        pl_put_printable(out, pl_str_of(entry->text));
        pl_printf(out, "%*s", padding - before, "");
        if (barred[column])
            put_bar(out, entry->bar);
        if (column + 1 == table->columns)
            end_line(out);
    }
}

void report_put_text(pl_bytes *out, const report *r)
{
    pl_put_printable(out, pl_str_of(r->title));
    end_line(out);
    pl_each(table, &r->tables)
        put_table(out, table);
    pl_printf(out, "\nWhat would help most\n");
    pl_each(advice, &r->profile->advice) {
        pl_printf(out, "  ");
        pl_put_printable(out, pl_str_of(*advice));
        end_line(out);
    }
}
