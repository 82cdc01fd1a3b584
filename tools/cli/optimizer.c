#include "cli/optimizer.h"

void cli_apply_optimizer(pl_checkpoint *checkpoint, const cli_list *pairs)
{
    pl_error err = {0};
    const char *method = NULL;
    for (size_t i = 0; i < pairs->count; i += 2)
        if (!strcmp(pairs->at[i], "optimizer"))
            method = pairs->at[i + 1];
    /* The method comes first, as a new one resets the other settings. */
    bool ok = !method || pl_optimizer_set(checkpoint, "optimizer", method, &err);
    for (size_t i = 0; ok && i < pairs->count; i += 2)
        ok = !strcmp(pairs->at[i], "optimizer") || pl_optimizer_set(checkpoint, pairs->at[i], pairs->at[i + 1], &err);
    if (!ok)
        cli_usage_error("%s", err.text);
}
