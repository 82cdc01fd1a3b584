#include "batch/trace/format.h"

#include "batch/trace/trace.h"

enum { PACKED_BYTES_A_CALL = 4 }; /* about what a word and the two or three calls that it causes come to */

const pl_trace_column_info pl_trace_columns[PL_TRACE_COLUMN_COUNT] = {
    [PL_TRACE_IDS] = {"ids", PL_I64, PL_EACH, 1},
    [PL_TRACE_LINES] = {"lines", PL_I64, PL_EACH, 1},
    [PL_TRACE_TEXT] = {"text", PL_U8, PL_RAGGED, 1},
    [PL_TRACE_STRING_ENDS] = {"string_ends", PL_I32, PL_RAGGED, 1},
    [PL_TRACE_LITERALS] = {"literals", PL_I32, PL_RAGGED, 2},
    [PL_TRACE_NUMBERS] = {"numbers", PL_F32, PL_RAGGED, 1},
    [PL_TRACE_CALLS] = {"calls", PL_I32, PL_RAGGED, 2},
    [PL_TRACE_OPERANDS] = {"operands", PL_I32, PL_RAGGED, 1},
    [PL_TRACE_EMITS] = {"emits", PL_I32, PL_RAGGED, 2},
    [PL_TRACE_FIELDS] = {"fields", PL_I32, PL_RAGGED, 3},
    [PL_TRACE_ORIGINS] = {"origins", PL_I32, PL_RAGGED, 4},
    [PL_TRACE_DERIVED] = {"derived", PL_I32, PL_RAGGED, 3},
    [PL_TRACE_SLOPES] = {"slopes", PL_F32, PL_RAGGED, 1},
    [PL_TRACE_PACKED] = {"packed", PL_U8, PL_RAGGED, 1},
    [PL_TRACE_KEPT] = {"kept_fields", PL_U8, PL_RAGGED, 1},
    [PL_TRACE_INDICES] = {"indices", PL_I32, PL_RAGGED, 1},
    [PL_TRACE_ROWS] = {"rows", PL_I64, PL_RAGGED, 1},
    [PL_TRACE_CALL_NUMBERS] = {"call_numbers", PL_I32, PL_RAGGED, 1},
};

const char *const pl_tag_words[PL_TAG_COUNT] = {
    [PL_TAG_WHOLE] = "whole",   [PL_TAG_ENTRY] = "entry",     [PL_TAG_ZERO] = "zero",       [PL_TAG_ZEROS] = "zeros",
    [PL_TAG_NUMBER] = "number", [PL_TAG_INDEX] = "index",     [PL_TAG_LIST] = "list",       [PL_TAG_TENSOR] = "tensor",
    [PL_TAG_CALL] = "call",     [PL_TAG_SEGMENT] = "segment", [PL_TAG_RANKED] = "ranked",   [PL_TAG_LOSS] = "loss",
    [PL_TAG_METRIC] = "metric", [PL_TAG_OUTPUT] = "output",   [PL_TAG_BOOL] = "bool",       [PL_TAG_TEXT] = "text",
    [PL_TAG_JSON] = "json",     [PL_TAG_INDICES] = "indices", [PL_TAG_ENTRIES] = "entries",
};

static const pl_column *ragged(const pl_table *traces, pl_trace_column which)
{
    const pl_column *column = pl_table_find(traces, pl_trace_columns[which].name);
    return column && column->layout == PL_RAGGED ? column : NULL;
}

static int64_t rows_of(const pl_column *column, size_t example)
{
    return column ? column->offsets.at[example + 1] - column->offsets.at[example] : 0;
}

pl_trace_sizes pl_trace_sizes_of(const pl_table *traces)
{
    const pl_column *rows = ragged(traces, PL_TRACE_ROWS);
    return (pl_trace_sizes){ragged(traces, PL_TRACE_CALLS), ragged(traces, PL_TRACE_PACKED),
                            rows && rows->dtype == PL_I64 && !rows->row.rank ? rows : NULL};
}

int64_t pl_trace_size(pl_trace_sizes sizes, size_t example)
{
    if (rows_of(sizes.rows, example)) {
        int64_t rows = ((const int64_t *)(const void *)sizes.rows->data.at)[sizes.rows->offsets.at[example]];
        return PL_MIN(PL_MAX(rows, 0), INT32_MAX);
    }
    int64_t calls = rows_of(sizes.calls, example);
    return calls ? calls : rows_of(sizes.packed, example) / PACKED_BYTES_A_CALL;
}
