/* The extension module pleat._native. It only carries values between Python and pleat.h. */
#ifndef PLEAT_NATIVE_H
#define PLEAT_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "pleat.h"

/* Raises pleat.Error. Always NULL. */
PyObject *native_fail(const char *message);

/* Adds each item of a list as an example. Tensors that require a gradient are appended to `tensors`, unless that is
 * None. False if it has raised an exception. */
bool native_add_examples(pleat_examples *examples, const char *format, PyObject *list, Py_ssize_t first_id,
                         PyObject *tensors);

#endif
