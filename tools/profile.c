/* profile: shows how well examples batch, and where the time goes. */
#include "base/output.h"
#include "cli/compute.h"
#include "profile/report.h"

typedef struct {
    cli_compute compute;
    bool forward, sweep, json, html, chrome;
} request;

static void put_profile(pl_bytes *out, const request *r, const pl_profile *profile)
{
    report words;
    report_make(&words, profile, r->sweep);
    if (r->json)
        report_put_json(out, profile, r->sweep);
    else if (r->chrome)
        report_put_chrome_trace(out, profile);
    else if (r->html)
        report_put_html(out, &words);
    else
        report_put_text(out, &words);
    report_free(&words);
}

static bool make_profile(request *r, pl_profile *profile, pl_error *err)
{
    cli_compute *c = &r->compute;
    if (c->checkpoint_path && !cli_compute_load(c, !r->forward, err))
        return false;
    c->batches = pl_batches_open(c->inputs.at, c->inputs.count, "traces plans tape", &c->batching, err);
    pl_profile_options options = {c->checkpoint, c->options, r->sweep};
    options.session.outputs = r->forward;
    options.session.engine.training = options.session.engine.backward = !r->forward;
    options.session.engine.skip_frozen = true;
    return c->batches && pl_profile_make(profile, c->batches, &options, err);
}

static bool run(void *context, pl_error *err)
{
    request *r = context;
    pl_profile profile = {0};
    pl_bytes text = {0};
    bool ok = make_profile(r, &profile, err);
    if (ok)
        put_profile(&text, r, &profile);
    ok = ok && pl_output_text(r->compute.output, (pl_str){text.at, text.count}, err);
    pl_release(&text);
    pl_profile_free(&profile);
    cli_compute_close(&r->compute);
    return ok;
}

int main(int argc, char **argv)
{
    request r = {.compute.checkpoint_optional = true};
    const char *policy = NULL;
    const cli_option options[] = {
        CLI_COMPUTE_OPTIONS(&r.compute),
        {"forward", 0, CLI_FLAG, &r.forward, NULL, "with -c, time inference in place of training"},
        {"policy", 0, CLI_TEXT, &policy, "NAME", "plan anew by default, agenda, depth or none"},
        {"sweep", 0, CLI_FLAG, &r.sweep, NULL, "compare batch sizes and policies"},
        {"json", 0, CLI_FLAG, &r.json, NULL, "write one JSON object"},
        {"html", 0, CLI_FLAG, &r.html, NULL, "write one page with pictures and the sweep"},
        {"chrome", 0, CLI_FLAG, &r.chrome, NULL, "write a Chrome trace, which Perfetto opens"},
        {0},
    };
    const cli_tool tool = {"profile", "[OPTION]... [PLANS]...",
                           "Show how well plans, tapes or traces batch and, with a checkpoint, where the time goes.",
                           "  schedule -b 64 train.h5 | profile\n"
                           "  profile -c model.h5 -b 25 --sweep train.h5\n"
                           "  profile -c model.h5 --html train.h5 -o profile.html",
                           options};
    cli_compute_parse(&r.compute, &tool, argc, argv);
    if (r.json + r.html + r.chrome > 1)
        cli_usage_error("choose one of --json, --html and --chrome");
    if (r.forward && !r.compute.checkpoint_path)
        cli_usage_error("--forward needs a checkpoint, with -c");
    pl_error err = {0};
    if (policy && !pl_policy_parse(policy, &r.compute.options.policy, &err))
        cli_usage_error("%s", err.text);
    r.compute.options.replan = policy;
    r.sweep |= r.html;
    return cli_run(run, &r);
}
