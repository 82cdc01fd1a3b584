/* The module's functions. Models and examples are capsules; the package locks a model around each call. */
#include "native.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WITHOUT_GIL(call)                             \
    ({                                                \
        PyThreadState *thread_ = PyEval_SaveThread(); \
        __typeof__(call) result_ = (call);            \
        PyEval_RestoreThread(thread_);                \
        result_;                                      \
    })
#define FUNCTION(name) static PyObject *name(PyObject *self __attribute__((unused)), PyObject *args)

typedef struct {
    pleat_model *model;
    pid_t owner; /* its threads do not survive a fork */
} held_model;

static PyObject *error_type;

static PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *native_fail(const char *message)
{
    PyObject *text = decode(message);
    if (text)
        PyErr_SetObject(error_type, text);
    Py_XDECREF(text);
    return NULL;
}

static PyObject *outcome(bool ok, const pleat_model *model)
{
    return ok ? Py_NewRef(Py_None) : native_fail(pleat_message(model));
}

static void free_model(PyObject *capsule)
{
    held_model *held = PyCapsule_GetPointer(capsule, "model");
    if (held->owner == getpid())
        pleat_free(held->model);
    free(held);
}

static void free_examples(PyObject *capsule)
{
    pleat_examples_free(PyCapsule_GetPointer(capsule, "examples"));
}

static PyObject *wrap_examples(pleat_examples *examples, const char *failure)
{
    PyObject *capsule = examples ? PyCapsule_New(examples, "examples", free_examples) : native_fail(failure);
    if (!capsule)
        pleat_examples_free(examples);
    return capsule;
}

/* Converters for PyArg_ParseTuple. */

static int as_model(PyObject *object, pleat_model **model)
{
    const held_model *held = PyCapsule_GetPointer(object, "model");
    if (held && held->owner != getpid())
        return native_fail("a model cannot be used across a fork; load it in the new process") != NULL;
    *model = held ? held->model : NULL;
    return held != NULL;
}

static int as_examples(PyObject *object, const pleat_examples **examples)
{
    *examples = object == Py_None ? NULL : PyCapsule_GetPointer(object, "examples");
    return object == Py_None || *examples;
}

static int as_bytes(PyObject *object, const char **bytes)
{
    *bytes = object == Py_None ? NULL : PyBytes_AsString(object);
    return object == Py_None || *bytes;
}

/* The contents of a tuple of bytes and Nones, and then a NULL. The caller frees the array. */
static const char **bytes_in(PyObject *tuple)
{
    const char **all = calloc((size_t)PyTuple_Size(tuple) + 1, sizeof *all);
    if (!all)
        return PyErr_NoMemory(), NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!as_bytes(PyTuple_GetItem(tuple, i), &all[i]))
            return free(all), NULL;
    return all;
}

/* It can be written, so that arrays over it can. */
static PyObject *copy(const void *from, size_t count, size_t size)
{
    return PyByteArray_FromStringAndSize(from, (Py_ssize_t)(count * size));
}

/* Takes over the item. If anything has failed, it drops the list. */
static PyObject *append(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

FUNCTION(load_plugin)
{
    const char *path;
    pleat_error error;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    return pleat_load_plugin(path, &error) ? Py_NewRef(Py_None) : native_fail(error.text);
}

FUNCTION(open_model)
{
    const char *checkpoint, *folder;
    const pleat_examples *examples;
    PyObject *defines;
    pleat_source source = {0};
    pleat_options options = {0};
    pleat_error error;
    if (!PyArg_ParseTuple(args, "O&O&zO!O&O&isKL", as_bytes, &checkpoint, as_bytes, &source.name, &source.text,
                          &PyTuple_Type, &defines, as_bytes, &folder, as_examples, &examples, &options.threads,
                          &options.device, &options.seed, &options.max_pauses) ||
        !(source.defines = bytes_in(defines)))
        return NULL;
    pleat_model *model = WITHOUT_GIL(checkpoint ? pleat_load(checkpoint, &options, &error)
                                                : pleat_init(&source, folder, examples, &options, &error));
    free((void *)source.defines);
    if (!model)
        return native_fail(error.text);
    held_model *held = malloc(sizeof *held);
    PyObject *capsule = held ? PyCapsule_New(held, "model", free_model) : NULL;
    if (!capsule)
        return pleat_free(model), free(held), PyErr_NoMemory();
    *held = (held_model){model, getpid()};
    return Py_BuildValue("NzN", capsule, pleat_format(model), decode(error.text));
}

FUNCTION(save)
{
    pleat_model *model;
    const pleat_examples *examples;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&O&y", as_model, &model, as_examples, &examples, &path))
        return NULL;
    return outcome(WITHOUT_GIL(examples ? pleat_save_traces(model, examples, path) : pleat_save(model, path)), model);
}

FUNCTION(set)
{
    pleat_model *model;
    const char *option, *value;
    if (!PyArg_ParseTuple(args, "O&ss", as_model, &model, &option, &value))
        return NULL;
    return outcome(strcmp(option, "precision") ? pleat_set(model, option, value) : pleat_set_precision(model, value),
                   model);
}

FUNCTION(entries)
{
    pleat_model *model;
    const char *vocab, *entry;
    if (!PyArg_ParseTuple(args, "O&s", as_model, &model, &vocab))
        return NULL;
    if (!pleat_entry(model, vocab, 0))
        return outcome(false, model);
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && (entry = pleat_entry(model, vocab, i)); i++)
        list = append(list, decode(entry));
    return list;
}

FUNCTION(parameters)
{
    pleat_model *model;
    pleat_parameter p;
    PyObject *list = PyArg_ParseTuple(args, "O&", as_model, &model) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && pleat_parameter_at(model, i, &p); i++)
        list = append(list, Py_BuildValue("sNN", p.name, copy(p.sizes, (size_t)p.rank, sizeof *p.sizes),
                                          PyLong_FromVoidPtr(p.weights)));
    return list;
}

FUNCTION(convert)
{
    const char *format;
    PyObject *list, *tensors;
    Py_ssize_t first_id;
    if (!PyArg_ParseTuple(args, "O!znO", &PyList_Type, &list, &format, &first_id, &tensors))
        return NULL;
    pleat_examples *examples = pleat_examples_new(first_id);
    PyObject *capsule = wrap_examples(examples, "out of memory");
    if (capsule && !native_add_examples(examples, format, list, first_id, tensors))
        Py_CLEAR(capsule);
    return capsule;
}

FUNCTION(read_files)
{
    const char *format, *columns, **paths;
    PyObject *tuple;
    pleat_error error;
    if (!PyArg_ParseTuple(args, "sO!z", &format, &PyTuple_Type, &tuple, &columns) || !(paths = bytes_in(tuple)))
        return NULL;
    pleat_examples *examples = pleat_examples_new(0);
    char *json = WITHOUT_GIL(
        pleat_examples_read(examples, format, paths, columns, &error) ? pleat_examples_json(examples, &error) : NULL);
    pleat_examples_free(examples);
    PyObject *text = json ? decode(json) : native_fail(error.text);
    free(json);
    free(paths);
    return text;
}

FUNCTION(select_examples)
{
    const pleat_examples *examples;
    const void *places;
    Py_ssize_t bytes;
    pleat_error error;
    if (!PyArg_ParseTuple(args, "O&y#", as_examples, &examples, &places, &bytes))
        return NULL;
    return wrap_examples(pleat_examples_select(examples, places, (size_t)bytes / sizeof(int64_t), &error), error.text);
}

FUNCTION(prepare)
{
    pleat_model *model;
    const pleat_examples *examples;
    if (!PyArg_ParseTuple(args, "O&O&", as_model, &model, as_examples, &examples))
        return NULL;
    return wrap_examples(WITHOUT_GIL(pleat_prepare(model, examples)), pleat_message(model));
}

FUNCTION(forward)
{
    pleat_model *model;
    const pleat_examples *examples;
    int changed, training, backward;
    pleat_pass pass;
    if (!PyArg_ParseTuple(args, "O&O&pppKL", as_model, &model, as_examples, &examples, &changed, &training, &backward,
                          &pass.seed, &pass.batch))
        return NULL;
    pass.training = training;
    pass.backward = backward;
    if (changed)
        pleat_weights_changed(model);
    const pleat_results *results = WITHOUT_GIL(pleat_forward(model, examples, &pass));
    if (!results)
        return outcome(false, model);
    PyObject *outputs = PyList_New(0);
    for (size_t i = 0; outputs && i < results->output_count; i++) {
        const pleat_output_rows *rows = &results->outputs[i];
        outputs = append(outputs,
                         Py_BuildValue("sNNN", rows->name, copy(rows->starts, results->examples + 1, sizeof(int64_t)),
                                       copy(rows->shapes, (size_t)rows->starts[results->examples], sizeof(pleat_shape)),
                                       copy(rows->values, rows->value_count, sizeof(float))));
    }
    return outputs ? Py_BuildValue("NNN", decode(results->json),
                                   copy(results->losses, results->examples, sizeof(float)), outputs)
                   : NULL;
}

/* (values, rows or None), or None for zero. */
static PyObject *gradient_of(const pleat_parameter *p)
{
    size_t count = p->rows ? p->row_count : 1;
    for (int axis = p->rows != NULL; axis < p->rank; axis++)
        count *= (size_t)p->sizes[axis];
    return !p->gradient ? Py_NewRef(Py_None)
                        : Py_BuildValue("NN", copy(p->gradient, count, sizeof(float)),
                                        p->rows ? copy(p->rows, p->row_count, sizeof *p->rows) : Py_NewRef(Py_None));
}

FUNCTION(backward)
{
    pleat_model *model;
    PyObject *tuple; /* for the losses, and then for each output */
    Py_ssize_t input_count;
    const float **seeds;
    if (!PyArg_ParseTuple(args, "O&O!n", as_model, &model, &PyTuple_Type, &tuple, &input_count) ||
        !(seeds = (const float **)bytes_in(tuple)))
        return NULL;
    PyObject *inputs = copy(NULL, (size_t)input_count, sizeof(float));
    float *floats = inputs ? (float *)(void *)PyByteArray_AsString(inputs) : NULL;
    bool ok = inputs && (WITHOUT_GIL(pleat_backward_from(model, seeds[0], seeds + 1, floats)) || outcome(false, model));
    free(seeds);
    PyObject *weights = ok ? PyList_New(0) : NULL;
    pleat_parameter parameter;
    for (size_t i = 0; weights && pleat_parameter_at(model, i, &parameter); i++)
        weights = append(weights, gradient_of(&parameter));
    pleat_clear_gradients(model);
    if (!weights)
        Py_CLEAR(inputs);
    return weights ? Py_BuildValue("NN", weights, inputs) : NULL;
}

typedef struct {
    PyObject *function;
    PyObject *type, *value, *traceback; /* of the exception that stopped training */
} listener;

/* An exception, as from Ctrl-C, waits until the loop has stopped in good order. */
static bool tell(void *context, const pleat_progress *p)
{
    listener *l = context;
    if (l->type)
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer = PyErr_CheckSignals()
                           ? NULL
                           : PyObject_CallFunction(l->function, "LLLdz", (long long)p->epoch, (long long)p->done,
                                                   (long long)p->total, p->loss, p->report);
    bool goes_on = answer && answer != Py_False;
    if (!answer)
        PyErr_Fetch(&l->type, &l->value, &l->traceback);
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return goes_on;
}

FUNCTION(train)
{
    pleat_model *model;
    const pleat_examples *examples;
    listener l = {0};
    int64_t seed;
    pleat_training t = {.callback = tell, .context = &l};
    if (!PyArg_ParseTuple(args, "O&O&O&LLLLLLLLiiO&O&zO", as_model, &model, as_examples, &examples, as_examples,
                          &t.valid, &t.epochs, &t.batch, &t.max_calls, &t.patience, &t.save_every, &t.log_every,
                          &t.valid_every, &seed, &t.shuffle, &t.by_length, as_bytes, &t.output, as_bytes, &t.best,
                          &t.monitor, &l.function))
        return NULL;
    t.seed = seed == -1 ? NULL : &seed;
    bool ok = WITHOUT_GIL(pleat_train(model, examples, &t));
    if (ok && l.type)
        return PyErr_Restore(l.type, l.value, l.traceback), NULL;
    Py_XDECREF(l.type);
    Py_XDECREF(l.value);
    Py_XDECREF(l.traceback);
    return outcome(ok, model);
}

#define METHOD(name)                    \
    {                                   \
#name, name, METH_VARARGS, NULL \
    }
static PyMethodDef methods[] = {
    METHOD(load_plugin),
    METHOD(open_model),
    METHOD(save),
    METHOD(set),
    METHOD(entries),
    METHOD(parameters),
    METHOD(convert),
    METHOD(read_files),
    METHOD(select_examples),
    METHOD(prepare),
    METHOD(forward),
    METHOD(backward),
    METHOD(train),
    {0},
};

__attribute__((visibility("default"))) PyObject *PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pleat._native", .m_size = -1,
                                     .m_methods = methods};
    error_type =
        PyErr_NewExceptionWithDoc("pleat.Error", "A failure, with the message that the tools would give.", NULL, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) ||
                   PyModule_AddStringConstant(module, "version", pleat_version())))
        Py_CLEAR(module);
    return module;
}
