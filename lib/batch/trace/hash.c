#include "batch/trace/hash.h"

#include "base/hash.h"
#include "batch/trace/format.h"

static const pl_column *find(const pl_table *traces, pl_trace_column which)
{
    const pl_trace_column_info *info = &pl_trace_columns[which];
    const pl_column *column = pl_table_find(traces, info->name);
    return column && column->dtype == info->dtype && column->layout == info->layout ? column : NULL;
}

static pl_str bytes_of(const pl_column *column, size_t example)
{
    size_t rows = 0;
    const char *bytes = column && column->rows ? pl_column_rows(column, example, &rows) : NULL;
    return (pl_str){bytes, rows ? rows * pl_column_row_bytes(column) : 0};
}

/* An example's first string is its file's name. */
static pl_str without_file_name(pl_str text, pl_str string_ends)
{
    uint32_t end;
    if (!text.length || string_ends.length < sizeof end)
        return text;
    memcpy(&end, string_ends.at, sizeof end);
    return end > text.length ? text : (pl_str){text.at + end, text.length - end};
}

uint64_t pl_traces_hash(uint64_t hash, const pl_table *traces)
{
    const pl_column *text = find(traces, PL_TRACE_TEXT);
    const pl_column *string_ends = find(traces, PL_TRACE_STRING_ENDS);
    const pl_column *contents[] = {find(traces, PL_TRACE_CALLS),   find(traces, PL_TRACE_LITERALS),
                                   find(traces, PL_TRACE_NUMBERS), find(traces, PL_TRACE_OPERANDS),
                                   find(traces, PL_TRACE_EMITS),   find(traces, PL_TRACE_INDICES),
                                   find(traces, PL_TRACE_PACKED)};
    for (size_t example = 0; example < traces->examples; example++) {
        pl_str bytes = without_file_name(bytes_of(text, example), bytes_of(string_ends, example));
        hash = pl_hash_step(hash, pl_hash_bytes(bytes.at, bytes.length));
        for (size_t i = 0; i < PL_COUNT(contents); i++) {
            bytes = bytes_of(contents[i], example);
            hash = pl_hash_step(hash, pl_hash_bytes(bytes.at, bytes.length));
        }
    }
    return hash;
}
