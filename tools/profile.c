/* profile: shows how well examples batch, and where the time goes. */
#include "base/output.h"
#include "cli/cli.h"
#include "profile/report.h"

typedef struct {
    cli_list inputs;
    const char *output;
    bool json, html, chrome;
    pl_batch_options batching;
    pl_profile_options options;
} request;

static void put_profile(pl_bytes *out, const request *r, const pl_profile *profile)
{
    report words;
    report_make(&words, profile, r->options.sweep);
    if (r->json)
        report_put_json(out, profile, r->options.sweep);
    else if (r->chrome)
        report_put_chrome_trace(out, profile);
    else if (r->html)
        report_put_html(out, &words);
    else
        report_put_text(out, &words);
    report_free(&words);
}

static bool run(void *context, pl_error *err)
{
    const request *r = context;
    pl_profile profile = {0};
    pl_bytes text = {0};
    pl_batches *batches = pl_batches_open(r->inputs.at, r->inputs.count, "traces plans tape", &r->batching, err);
    bool ok = batches && pl_profile_make(&profile, batches, &r->options, err);
    if (ok)
        put_profile(&text, r, &profile);
    ok = ok && pl_output_text(r->output, (pl_str){text.at, text.count}, err);
    pl_release(&text);
    pl_profile_free(&profile);
    pl_batches_free(batches);
    return ok;
}

int main(int argc, char **argv)
{
    request r = {0};
    const char *policy = NULL;
    const cli_option options[] = {
        {"batch", 'b', CLI_COUNT, &r.batching.size, "N", "examples in a batch (64; plans keep their batches)"},
        {"policy", 0, CLI_TEXT, &policy, "NAME", "plan anew by default, agenda, depth or none"},
        {"sweep", 0, CLI_FLAG, &r.options.sweep, NULL, "compare batch sizes and policies"},
        {"json", 0, CLI_FLAG, &r.json, NULL, "write one JSON object"},
        {"html", 0, CLI_FLAG, &r.html, NULL, "write one page with pictures and the sweep"},
        {"chrome", 0, CLI_FLAG, &r.chrome, NULL, "write a Chrome trace, which Perfetto opens"},
        CLI_OUTPUT(&r.output),
        {0},
    };
    const cli_tool tool = {"profile", "[OPTION]... [PLANS]...",
                           "Show how well plans, tapes or traces batch and, with a checkpoint, where the time goes.",
                           "  schedule -b 64 train.h5 | profile\n"
                           "  profile -c model.h5 -b 25 --sweep train.h5\n"
                           "  profile -c model.h5 --html train.h5 -o profile.html",
                           options};
    r.inputs = cli_parse(&tool, argc, argv);
    if (r.json + r.html + r.chrome > 1)
        cli_usage_error("choose one of --json, --html and --chrome");
    pl_error err = {0};
    if (policy && !pl_policy_parse(policy, &r.options.policy, &err))
        cli_usage_error("%s", err.text);
    r.options.replan = policy;
    r.options.sweep |= r.html;
    return cli_run(run, &r);
}
