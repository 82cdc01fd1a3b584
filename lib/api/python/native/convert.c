/* Turns Python's objects into items, without recursion. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

/* Deeper than this, an example is taken to contain itself. */
enum { MOST_DEPTH = 1 << 20, RECENT_KEYS = 32 };

typedef struct {
    PyObject *whole; /* a list, tuple or dict; owned */
    Py_ssize_t left, next;
    enum { LIST, TUPLE, DICT } kind;
    bool wants_gradient;
} level;

typedef struct {
    void *at;
    size_t count, capacity;
} array;

typedef struct {
    array items, levels;
    array held; /* the strings that the items borrow from, as a method that we call could drop them */
    struct {
        PyObject *object;
        const char *text;
    } keys[RECENT_KEYS];
    PyObject *tensors;
    Py_ssize_t id;
} converter;

static bool grow(array *a, size_t size)
{
    void *larger = realloc(a->at, (2 * a->capacity + 256) * size);
    if (!larger)
        return PyErr_NoMemory();
    a->at = larger;
    a->capacity = 2 * a->capacity + 256;
    return true;
}

static inline void *add(array *a, size_t size)
{
    return a->count < a->capacity || grow(a, size) ? (char *)a->at + size * a->count++ : NULL;
}

static const char *text_of(converter *c, PyObject *string)
{
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(string, &length);
    if (text && strlen(text) != (size_t)length)
        return PyErr_Format(PyExc_ValueError, "example %zd: a string holds a NUL", c->id), NULL;
    PyObject **held = text ? add(&c->held, sizeof(PyObject *)) : NULL;
    if (held)
        *held = Py_NewRef(string);
    return held ? text : NULL;
}

static inline const char *key_of(converter *c, PyObject *key)
{
    __typeof__(&c->keys[0]) recent = &c->keys[(uintptr_t)key / 16 % RECENT_KEYS];
    if (recent->object == key)
        return recent->text;
    if (!PyUnicode_Check(key))
        return PyErr_Format(PyExc_TypeError, "example %zd: the key %R is not a string", c->id, key), NULL;
    recent->object = key;
    return recent->text = text_of(c, key);
}

static inline bool descend(converter *c, pleat_item *item, PyObject *whole, int kind, Py_ssize_t count)
{
    item->kind = kind == DICT ? PLEAT_RECORD : PLEAT_LIST;
    item->count = (size_t)count;
    if (!count)
        return true;
    if (c->levels.count == MOST_DEPTH)
        return PyErr_Format(PyExc_ValueError, "example %zd contains itself, or is nested too deeply", c->id);
    level *inner = add(&c->levels, sizeof(level));
    if (inner)
        *inner = (level){Py_NewRef(whole), count, 0, kind, item->wants_gradient};
    return inner;
}

static bool take_whole(pleat_item *item, PyObject *object)
{
    int overflow;
    item->kind = PLEAT_WHOLE;
    item->whole = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow)
        return true;
    item->kind = PLEAT_REAL;
    item->real = PyLong_AsDouble(object);
    return !PyErr_Occurred();
}

static bool note_tensor(converter *c, pleat_item *item, PyObject *object)
{
    if (c->tensors == Py_None || !PyObject_HasAttrString(object, "requires_grad"))
        return true;
    PyObject *requires = PyObject_GetAttrString(object, "requires_grad");
    item->wants_gradient = requires == Py_True;
    Py_XDECREF(requires);
    return requires && (!item->wants_gradient || !PyList_Append(c->tensors, object));
}

/* The built-in value that an array, a mapping, a sequence or a number stands for. */
static PyObject *plain_form(converter *c, pleat_item *item, PyObject *object)
{
    if (!PyBytes_Check(object) && !PyByteArray_Check(object)) {
        if (PyObject_HasAttrString(object, "keys"))
            return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, object, NULL);
        if (PyObject_HasAttrString(object, "tolist"))
            return note_tensor(c, item, object) ? PyObject_CallMethod(object, "tolist", NULL) : NULL;
        if (PySequence_Check(object))
            return PySequence_List(object);
        if (PyNumber_Check(object))
            return PyNumber_Float(object);
    }
    return PyErr_Format(PyExc_TypeError, "example %zd holds a %R; give dicts, lists, strings, numbers, arrays and None",
                        c->id, Py_TYPE(object));
}

/* 1, 0 if it has raised, or -1 if the object is not built in. */
static inline int take_plain(converter *c, pleat_item *item, PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type == &PyLong_Type)
        return take_whole(item, object);
    if (type == &PyList_Type)
        return descend(c, item, object, LIST, Py_SIZE(object));
    if (type == &PyDict_Type)
        return descend(c, item, object, DICT, PyDict_Size(object));
    if (object == Py_None || type == &PyBool_Type) {
        item->kind = object == Py_None ? PLEAT_NULL : PLEAT_BOOL;
        item->whole = object == Py_True;
        return true;
    }
    if (type == &PyUnicode_Type || (type != &PyFloat_Type && PyUnicode_Check(object))) {
        item->kind = PLEAT_STRING;
        return (item->text = text_of(c, object)) != NULL;
    }
    if (PyFloat_Check(object)) {
        item->kind = PLEAT_REAL;
        item->real = PyFloat_AsDouble(object);
        return true;
    }
    if (PyTuple_Check(object))
        return descend(c, item, object, TUPLE, Py_SIZE(object));
    return PyLong_Check(object) ? take_whole(item, object) : -1;
}

static bool take_other(converter *c, pleat_item *item, PyObject *object)
{
    Py_INCREF(object);
    PyObject *plain = plain_form(c, item, object);
    int taken = plain ? take_plain(c, item, plain) : 0;
    PyObject *number = taken < 0 ? PyNumber_Float(plain) : NULL; /* NumPy's long double stays one */
    bool ok = taken > 0 || (number && take_plain(c, item, number) > 0);
    Py_XDECREF(number);
    Py_XDECREF(plain);
    Py_DECREF(object);
    return ok;
}

static inline bool take(converter *c, PyObject *object, const char *key, bool wants_gradient)
{
    pleat_item *item = add(&c->items, sizeof *item);
    if (!item)
        return false;
    *item = (pleat_item){.wants_gradient = wants_gradient, .key = key};
    int taken = take_plain(c, item, object);
    return taken < 0 ? take_other(c, item, object) : taken;
}

static bool take_example(converter *c, PyObject *example)
{
    bool ok = take(c, example, NULL, false);
    while (c->levels.count) {
        level *inner = (level *)c->levels.at + c->levels.count - 1;
        if (!ok || !inner->left--) {
            c->levels.count--;
            Py_DECREF(inner->whole);
            continue;
        }
        PyObject *key, *part = NULL;
        const char *name = NULL;
        if (inner->kind != DICT)
            part = (inner->kind == LIST ? PyList_GetItem : PyTuple_GetItem)(inner->whole, inner->next++);
        else if (!PyDict_Next(inner->whole, &inner->next, &key, &part))
            PyErr_Format(PyExc_RuntimeError, "example %zd changed while it was being read", c->id);
        else
            name = key_of(c, key);
        ok = part && (name || inner->kind != DICT) && take(c, part, name, inner->wants_gradient);
    }
    return ok;
}

bool native_add_examples(pleat_examples *examples, const char *format, PyObject *list, Py_ssize_t first_id,
                         PyObject *tensors)
{
    converter c = {.tensors = tensors};
    pleat_error error;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(list); i++) {
        c.id = first_id + i;
        ok = take_example(&c, PyList_GetItem(list, i)) &&
             (pleat_examples_add(examples, format, c.items.at, c.items.count, &error) || native_fail(error.text));
        while (c.held.count)
            Py_DECREF(((PyObject **)c.held.at)[--c.held.count]);
        memset(c.keys, 0, sizeof c.keys);
        c.items.count = 0;
        ok = ok && !PyErr_CheckSignals();
    }
    free(c.items.at);
    free(c.levels.at);
    free(c.held.at);
    return ok;
}
