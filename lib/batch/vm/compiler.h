/* What the two halves of the compiler of defs share: compile.c has statements, and compile_expression.c the rest. */
#ifndef PL_TRACE_COMPILER_H
#define PL_TRACE_COMPILER_H

#include "batch/vm/code.h"

enum { PL_ANY_REGISTER = -1 };

typedef struct {
    pl_str name;
    int32_t place;
    bool assigned; /* on every path to here */
    bool rebound;  /* it is given a value in more than one place */
    int32_t sole;  /* a register, or 0; see compile_assignment */
} pl_def_variable;

typedef struct {
    int32_t from;
    bool leaves; /* `break`, not `continue` */
} pl_def_exit;

typedef struct {
    pl_tracer *tracer;
    PL_VEC(pl_def_variable) variables; /* later ones hide earlier ones */
    PL_VEC(pl_def_exit) exits;
    const pl_node *borrowed; /* a NAME whose use leaves no other view of its list */
    int32_t used, most;      /* registers */
    /* After a failure compiling goes on, to no effect, so that only the end has to check. */
    bool failed;
    pl_error *err;
} pl_def_compiler;

void pl_def_refuse(pl_def_compiler *c, const pl_node *node, const char *format, ...) PL_PRINTF(3);
int32_t pl_def_registers(pl_def_compiler *c, int count);
pl_def_variable *pl_def_find(pl_def_compiler *c, pl_str name);
/* Adds the names in an assignment's target that are not among the variables from `scope` on. */
void pl_def_declare(pl_def_compiler *c, const pl_node *target, size_t scope);

/* Notes that the variable's list may be seen from elsewhere. */
void pl_def_share(pl_def_compiler *c, const pl_def_variable *variable, const pl_node *node);

/* Copies the inputs. The pointer holds until the next instruction is added. */
pl_instruction *pl_def_add(pl_def_compiler *c, pl_action action, const pl_node *node, int32_t result,
                           const int32_t *inputs, int count);
static inline int32_t pl_def_here(const pl_def_compiler *c)
{
    return (int32_t)c->tracer->code.count;
}

/* Jumps that wait for their destination form a chain through their `jump` fields. */
enum { PL_NO_JUMPS = -1 };
void pl_def_jump(pl_def_compiler *c, const pl_node *node, int32_t *chain);
void pl_def_land(pl_def_compiler *c, int32_t chain);
/* Jumps if the truth of `condition` is `when`. */
void pl_def_branch(pl_def_compiler *c, const pl_node *condition, bool when, int32_t *chain);

/* Gives the input that holds the value: `into`, unless that is PL_ANY_REGISTER. */
int32_t pl_def_value(pl_def_compiler *c, const pl_node *node, int32_t into, bool keep);
int32_t *pl_def_values(pl_def_compiler *c, const pl_node *parent, bool keep);
bool pl_def_appends(const pl_node *node); /* is it a + [b]? */
/* Whether `node` calls the built-in function `name`, without keywords. */
bool pl_def_calls(const pl_def_compiler *c, const pl_node *node, const char *name);

typedef struct {
    const pl_node *target;
    int sources; /* more than one if zip or enumerate is done without making tuples */
    int32_t state, item, body, entry;
} pl_def_loop;

/* The body goes between these. The target's names must be declared between the first two. */
pl_def_loop pl_def_loop_over(pl_def_compiler *c, const pl_node *target, const pl_node *sequence);
void pl_def_loop_begin(pl_def_compiler *c, pl_def_loop *loop);
void pl_def_loop_end(pl_def_compiler *c, const pl_def_loop *loop);

#endif
