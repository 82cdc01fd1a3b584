/* The way into the library, and back out of it when memory runs out. */
#include "api/api.h"

typedef struct {
    pleat_model *model;
    pl_api_body *body;
    void *request;
    bool returned;
} entry;

static bool run_body(void *context, pl_error *err)
{
    entry *call = context;
    bool ok = call->body(call->model, call->request, err);
    call->returned = true;
    return ok;
}

bool pl_api_enter(pleat_model *model, pl_api_body *body, void *request)
{
    if (!model)
        return false;
    entry call = {model, body, request, false};
    locale_t callers = uselocale(model->locale);
    bool ok = pl_guard(run_body, &call, &model->error);
    uselocale(callers);
    if (!call.returned) { /* what was cut off half-way cannot be trusted, so all but the checkpoint starts afresh */
        pl_api_close_sessions(model);
        model->state = PL_BATCH_SPOILED;
    }
    return ok;
}

bool pl_api_guard(bool (*body)(void *request, pl_error *err), void *request, pleat_error *error)
{
    pl_error err;
    err.text[0] = '\0'; /* the rest is too large to clear for each example */
    err.quiet = err.no_memory = false;
    err.example = 0;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t callers = uselocale(plain);
    bool ok = pl_guard(body, request, &err);
    uselocale(callers);
    if (plain)
        freelocale(plain);
    if (error)
        memcpy(error->text, err.text, strlen(err.text) + 1);
    return ok;
}

bool pl_api_build(pleat_model *model, pl_api_body *body, void *request)
{
    if (!model)
        return false;
    if (model->state != PL_BATCH_OPEN)
        pl_api_wrong_state(model, &model->error);
    else if (model->example < 0)
        pl_error_set(&model->error, "the batch has no example yet; call pleat_example first");
    else if (pl_api_enter(model, body, request))
        return true;
    else if (model->session)
        pl_graph_blame(&model->session->worker->graph, model->example, &model->error);
    model->state = PL_BATCH_SPOILED;
    return false;
}

int32_t pl_api_find(const pleat_model *model, const char *name, pl_declared what, pl_error *err)
{
    static const char *const kinds[] = {[PL_IS_CONSTANT] = "constant",
                                        [PL_IS_VOCAB] = "vocabulary",
                                        [PL_IS_PARAM] = "parameter",
                                        [PL_IS_CELL] = "cell"};
    if (!pl_api_given(name, "a name", err))
        return -1;
    pl_symbol symbol = pl_model_find(model->checkpoint->model, pl_str_of(name));
    if (symbol.what == what)
        return symbol.index;
    pl_error_set(err, "the model has no %s '%s'", kinds[what], name);
    if (symbol.what == PL_UNDECLARED)
        pl_model_suggest(model->checkpoint->model, pl_str_of(name), err);
    return -1;
}

const char *pleat_message(const pleat_model *model)
{
    return model ? model->error.text : "the model is NULL";
}
