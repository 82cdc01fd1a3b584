/* Runs a model's defs on one example, and adds the calls that they make to a graph.
 *
 * Defs are compiled to bytecode with an explicit stack, so depth is no limit and an example can pause. A tracer holds
 * the bytecode. A VM runs it on one example; it can be started again, and then reuses its memory. */
#ifndef PL_TRACER_H
#define PL_TRACER_H

#include "base/value.h"
#include "batch/graph/graph.h"

/* Limits for one example, so that a model that would never end fails with a message. */
enum {
    PL_MOST_WHILE_ROUNDS = 10000000,
    PL_MOST_NESTED_CALLS = 2000000,
    PL_MOST_STEPS = 500000000, /* rounds of any loop, calls of defs, and items compared */
    PL_MOST_GIBIBYTES = 4,     /* of values, and of calls since the last truncation */
};

typedef struct pl_tracer pl_tracer;
typedef struct pl_vm pl_vm;

typedef enum {
    PL_VM_AHEAD,   /* before any run: `training`, `epoch`, vocabularies and computed values are all unknown */
    PL_VM_COLLECT, /* to build vocabularies, whose entries it makes up; `truncate`, `print` and `assert` do nothing */
    PL_VM_RUN,     /* with a bound model and an engine */
} pl_vm_mode;

typedef struct {
    pl_vm_mode mode;
    bool training;
    int64_t epoch;
    int64_t max_pauses;         /* for this example; 0 for no limit */
    bool no_numbers;            /* the example is known to hold none, so it need not be searched for them */
    bool quiet;                 /* `print` writes nothing */
    _Atomic int64_t *shortened; /* counts the lists that `shorten` cuts, or is NULL */
} pl_vm_options;

typedef enum {
    PL_VM_DONE,
    PL_VM_READ,     /* waits for the values of its slots */
    PL_VM_TRUNCATE, /* waits for the values of its slots, and goes on in a truncated graph */
    PL_VM_UNKNOWN,  /* met something that this mode does not know, and cannot go on */
    PL_VM_FAILED,   /* the error names the example's file and line and shows the model's line */
} pl_vm_status;

/* Compiles the defs, and reports unknown names and wrong argument counts. Borrows the registry. */
pl_tracer *pl_tracer_new(pl_registry *registry, pl_error *err);
void pl_tracer_free(pl_tracer *tracer);
bool pl_tracer_truncates(const pl_tracer *tracer); /* some def calls truncate */

pl_vm *pl_vm_new(pl_tracer *tracer);
void pl_vm_free(pl_vm *vm);

/* Prepares main(value) as the graph's `example`. It numbers the value's numbers in place and lists their fields in the
 * graph. The value must outlive the run. `collect` adds an entry slot to the graph for each of its strings. */
void pl_vm_start(pl_vm *vm, pl_graph *graph, int32_t example, pl_value value, pl_vm_options options);
pl_vm_status pl_vm_advance(pl_vm *vm, pl_error *err);
int32_t pl_vm_place(const pl_vm *vm); /* the number of the instruction at which it has stopped */

/* After READ or TRUNCATE: the slots waited for. Give their values, end to end, before advancing again. After TRUNCATE,
 * give them once the graph has been truncated: they return to it as literals. */
const int32_t *pl_vm_awaited(const pl_vm *vm, size_t *count);
void pl_vm_resume(pl_vm *vm, const float *values);

/* A def's expression in the one name `example`, for filters. It may use the model's constants and defs, but no
 * tensors. Returns a number for pl_vm_evaluate, or -1. */
int32_t pl_tracer_add_expression(pl_tracer *tracer, const char *text, pl_error *err);
bool pl_vm_evaluate(pl_vm *vm, int32_t expression, pl_value example, bool *truth, pl_error *err);

/* Where `print` writes whole lines, from any thread. Until this is called, nowhere. */
void pl_set_printer(void (*print)(pl_str lines));
/* As nested lists. Unless it is JSON, a large one shows only the ends of each axis. */
void pl_put_tensor(pl_bytes *out, const float *values, const pl_shape *shape, bool json);

#endif
