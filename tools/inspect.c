#include "inspect/inspect.h"
#include "batch/loader/batches.h"
#include "cli/cli.h"
#include "inspect/curves.h"

typedef struct {
    cli_list inputs;
    const char *output, *tensor, *cell, *checkpoint;
    bool json, dot, pack, summary, model, html;
    int64_t example, batch, batch_size;
} settings;

static bool show_calls(const settings *asked, inspection *in, pl_error *err)
{
    if (!inspect_holds_calls(in))
        return pl_fail(err, "only traces, plans and tapes have calls to show, and its kind is '%.40s'", in->kind) ||
               inspect_blame(in, err);
    if (asked->checkpoint)
        return inspect_values(in, asked->example, asked->checkpoint, err);
    if (asked->batch >= 0)
        return inspect_batch(in, asked->batch, asked->batch_size, err);
    if (asked->example >= 0 || !asked->dot)
        return inspect_traces(in, asked->example, err);
    return strcmp(in->kind, "traces") ? inspect_batch(in, 0, asked->batch_size, err)
                                      : inspect_traces(in, INSPECT_FIRST, err);
}

static bool show(const settings *asked, inspection *in, pl_error *err)
{
    if (asked->model)
        return inspect_source(in, err);
    if (asked->tensor)
        return inspect_tensor(in, asked->tensor, err);
    if (asked->cell)
        return inspect_cell(in, asked->cell, err);
    bool by_example = asked->example >= 0 || (asked->json && !asked->summary);
    if (by_example && asked->batch < 0 && !asked->dot && !asked->checkpoint && !strcmp(in->kind, "results"))
        return inspect_results(in, asked->example, err);
    if (asked->dot || asked->batch >= 0 || asked->example >= 0 || (by_example && inspect_holds_calls(in)))
        return show_calls(asked, in, err);
    return inspect_summary(in, err);
}

static bool show_input(const settings *asked, const char *path, pl_output_file *output, pl_error *err)
{
    inspection in = {.output = output, .form = asked->json ? INSPECT_JSON : asked->dot ? INSPECT_DOT : INSPECT_TEXT};
    in.reader = pl_table_reader_open(path, NULL, err);
    if (!in.reader)
        return false;
    const char *kind = pl_header_get(pl_table_reader_header(in.reader), "kind");
    in.kind = kind ? kind : "unknown";
    bool ok = show(asked, &in, err) && pl_output_write(output, in.text.at, in.text.count, err);
    pl_release(&in.text);
    pl_table_reader_free(in.reader);
    return ok;
}

static bool show_inputs(void *context, pl_error *err)
{
    const settings *asked = context;
    pl_output_file *output = pl_output_open(asked->output, false, err);
    bool ok = output;
    pl_each(path, &asked->inputs) {
        bool separated = path != asked->inputs.at && !asked->json;
        ok = ok && (!separated || pl_output_write(output, "\n", 1, err)) && show_input(asked, *path, output, err);
    }
    ok = ok && pl_output_finish(output, err);
    pl_output_free(output);
    return ok;
}

static bool pack(void *context, pl_error *err)
{
    const settings *asked = context;
    pl_table_reader *reader = pl_table_reader_open(asked->inputs.at[0], NULL, err);
    pl_table_writer *writer =
        reader ? pl_table_writer_open_packed(asked->output, pl_table_reader_header(reader), err) : NULL;
    pl_table frame = {0};
    int status = -1;
    while (writer && (status = pl_table_reader_next(reader, &frame, err)) > 0)
        if (!pl_table_writer_put(writer, &frame, err))
            break;
    bool ok = !status && pl_table_writer_finish(writer, err);
    pl_table_free(&frame);
    pl_table_writer_free(writer);
    pl_table_reader_free(reader);
    return ok;
}

static bool draw_logs(void *context, pl_error *err)
{
    const settings *asked = context;
    return inspect_curves(&asked->inputs, asked->output, err);
}

static void check_call(const settings *asked)
{
    bool has_no_graph = asked->summary || asked->model || asked->tensor;
    if (asked->html + asked->pack + asked->summary + asked->model + !!asked->tensor + !!asked->cell +
            (asked->example >= 0) + (asked->batch >= 0) >
        1)
        cli_usage_error("choose one of --summary, --example, --batch, --tensor, --model, --cell, --html and --pack");
    if (asked->json + asked->dot + asked->html + asked->pack > 1)
        cli_usage_error("choose one of --json, --dot, --html and --pack");
    if (asked->dot && has_no_graph)
        cli_usage_error("--dot draws an example, a batch or a cell");
    if (asked->checkpoint && (asked->example < 0 || asked->dot))
        cli_usage_error("-c shows the values in one example, as text or JSON: give --example ID");
    if (asked->pack && asked->inputs.count > 1)
        cli_usage_error("--pack takes one input");
}

int main(int argc, char **argv)
{
    settings asked = {.example = INSPECT_ALL, .batch = -1};
    const cli_option options[] = {
        {"summary", 0, CLI_FLAG, &asked.summary, NULL, "say what the input is (the default, unless --json or --dot)"},
        {"example", 0, CLI_WHOLE, &asked.example, "ID", "show this example's calls, or its results"},
        {"checkpoint", 'c', CLI_TEXT, &asked.checkpoint, "FILE", "run that example, and show each call's results"},
        {"batch", 0, CLI_WHOLE, &asked.batch, "N", "show this batch's plan, step by step; the first is 0"},
        {"batch-size", 'b', CLI_COUNT, &asked.batch_size, "N",
         "cut traces into batches of N (64); alone, show the first"},
        {"tensor", 0, CLI_TEXT, &asked.tensor, "NAME", "show a dataset, a row to a line"},
        {"model", 0, CLI_FLAG, &asked.model, NULL, "show the model's source"},
        {"cell", 0, CLI_TEXT, &asked.cell, "NAME", "show a cell's forward and backward programs"},
        {"json", 0, CLI_FLAG, &asked.json, NULL, "write JSON Lines; alone, a line for each example"},
        {"dot", 0, CLI_FLAG, &asked.dot, NULL, "write a Graphviz graph, coloured by step"},
        {"html", 0, CLI_FLAG, &asked.html, NULL, "draw the curves in logs of train, as one page"},
        {"pack", 0, CLI_FLAG, &asked.pack, NULL, "turn a stream into one HDF5 file"},
        CLI_OUTPUT(&asked.output),
        {0},
    };
    const cli_tool tool = {
        "inspect",
        "[OPTION]... [FILE]...",
        "Checks any Pleat file or stream, and shows what is in it.",
        "  inspect train.h5\n"
        "  inspect --example 3 --dot train.h5 | dot -Tsvg >tree.svg\n"
        "  inspect --example 3 -c model.h5 train.h5\n"
        "  schedule -b 8 train.h5 | inspect --batch 0\n"
        "  inspect --tensor vocab/words model.h5\n"
        "  inspect --html adam.jsonl sgd.jsonl -o curves.html\n"
        "  inspect --pack saved.stream -o results.h5",
        options,
    };
    asked.inputs = cli_parse(&tool, argc, argv);
    if (asked.batch_size && asked.batch < 0)
        asked.batch = 0;
    if (!asked.batch_size)
        asked.batch_size = PL_DEFAULT_BATCH;
    check_call(&asked);
    return cli_run(asked.pack ? pack : asked.html ? draw_logs : show_inputs, &asked);
}
