#include "base/output.h"
#include "checkpoint/commands.h"
#include "model/weights/loops.h"
#include "model/weights/tensors.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    const char *input, *output;
    bool json;
} info;

static int64_t weight_count(const pl_model *model)
{
    int64_t count = 0;
    pl_each(param, &model->params)
        count += pl_shape_size(&param->shape);
    return count;
}

static double root_mean_square(const pl_checkpoint *checkpoint, const pl_param *param)
{
    int64_t size = pl_shape_size(&param->shape);
    return sqrt(pl_sum_of_squares(pl_weights_of(checkpoint, param), (size_t)size) / (double)PL_MAX(size, 1));
}

static void put_text(pl_bytes *out, const pl_checkpoint *checkpoint)
{
    const pl_model *model = checkpoint->model;
    pl_printf(out, "model      %s\n", model->source.files.at[0].name);
    pl_each(constant, &model->constants) {
        pl_printf(out, "const      %s = ", constant->name);
        pl_value_put_json(out, constant->content);
        pl_printf(out, "\n");
    }
    pl_each(vocab, &model->vocabs)
        pl_printf(out, "vocab      %s: %" PRId64 " entries%s\n", vocab->name, vocab->size,
                  vocab->closed ? ", closed" : "");
    pl_each(param, &model->params)
        pl_printf(out, "param      %s%s: rms %.4g\n", param->name, pl_show_shape(&param->shape).text,
                  root_mean_square(checkpoint, param));
    pl_printf(out, "weights    %" PRId64 "\nepochs     %" PRId64 "\nsteps      %" PRId64 "\n", weight_count(model),
              checkpoint->epochs, checkpoint->steps);
    if (checkpoint->batches_into_epoch)
        pl_printf(out, "stopped    %" PRId64 " batches into the next epoch\n", checkpoint->batches_into_epoch);

    pl_bytes settings = {0};
    pl_optimizer_put(&settings, checkpoint);
    pl_printf(out, "settings  ");
    for (char *rest = settings.at; *rest;)
        pl_printf(out, " --%s", strsep(&rest, "\n"));
    pl_printf(out, "\nnext rate  %g\n", pl_optimizer_rate(checkpoint));
    pl_release(&settings);
}

static void put_optimizer_json(pl_bytes *out, const pl_checkpoint *checkpoint)
{
    pl_bytes settings = {0};
    pl_optimizer_put(&settings, checkpoint);
    pl_printf(out, ",\"settings\":{");
    for (char *rest = settings.at; *rest;) {
        char *value = strsep(&rest, "\n");
        const char *name = strsep(&value, " ");
        if (!strcmp(name, "freeze") || !strcmp(name, "param-lr") || !strcmp(name, "param-decay"))
            continue; /* shown with the parameters */
        pl_put_json_key(out, name);
        pl_printf(out, *value >= '0' && *value <= '9' ? "%s" : "\"%s\"", value);
    }
    pl_printf(out, "}");
    pl_release(&settings);
}

static void put_json(pl_bytes *out, const pl_checkpoint *checkpoint)
{
    const pl_model *model = checkpoint->model;
    pl_printf(out, "{\"model\":");
    pl_put_json_string(out, pl_str_of(model->source.files.at[0].name));
    pl_put_json_key(out, "constants");
    pl_put_constants_json(out, model->constants.at, model->constants.count);
    pl_printf(out, ",\"vocabs\":{");
    pl_each(vocab, &model->vocabs)
        pl_put_json_number(out, vocab->name, (double)vocab->size);
    pl_printf(out, "},\"params\":{");
    for (int32_t i = 0; i < (int32_t)model->params.count; i++) {
        const pl_param *param = &model->params.at[i];
        pl_put_json_key(out, param->name);
        pl_printf(out, "{\"shape\":%s,\"frozen\":%s", pl_show_shape(&param->shape).text,
                  pl_optimizer_frozen(checkpoint, i) ? "true" : "false");
        pl_put_json_number(out, "rate", pl_optimizer_param_rate(checkpoint, i));
        pl_put_json_number(out, "rms", root_mean_square(checkpoint, param));
        pl_printf(out, "}");
    }
    pl_printf(out, "}");
    pl_put_json_number(out, "weights", (double)weight_count(model));
    pl_put_json_number(out, "epochs", (double)checkpoint->epochs);
    pl_put_json_number(out, "steps", (double)checkpoint->steps);
    pl_put_json_number(out, "batches_into_epoch", (double)checkpoint->batches_into_epoch);
    pl_put_json_number(out, "rate", pl_optimizer_rate(checkpoint));
    put_optimizer_json(out, checkpoint);
    pl_printf(out, "}\n");
}

static bool run(void *context, pl_error *err)
{
    const info *job = context;
    pl_checkpoint *checkpoint = pl_checkpoint_load(job->input, false, err);
    if (!checkpoint)
        return false;
    pl_bytes text = {0};
    (job->json ? put_json : put_text)(&text, checkpoint);
    bool ok = pl_output_text(job->output, (pl_str){text.at, text.count}, err);
    pl_release(&text);
    pl_checkpoint_free(checkpoint);
    return ok;
}

int checkpoint_info(int argc, char **argv)
{
    info job = {0};
    const cli_option options[] = {
        CHECKPOINT_OPTION(&job.input, "the same as the operand"),
        {"json", 0, CLI_FLAG, &job.json, NULL, "write one JSON object"},
        CLI_OUTPUT(&job.output),
        {0},
    };
    const cli_tool tool = {"checkpoint info", "[OPTION]... [CKPT]",
                           "Describes a checkpoint: its model, vocabularies, parameters, optimiser and progress.",
                           "  checkpoint info model.h5\n  checkpoint info --json model.h5 | jq .vocabs", options};
    cli_list operands = cli_parse(&tool, argc, argv);
    job.input = checkpoint_operand(job.input, &operands);
    return cli_run(run, &job);
}
