/* The bytecode of defs, for a machine with registers.
 *
 * A def's frame holds its arguments, its other variables and then temporaries. An *input* of an instruction is a
 * register or, if negative, the complement of a constant's number. An instruction writes its result last, so one that
 * has to wait for a value simply runs again. */
#ifndef PL_CODE_H
#define PL_CODE_H

#include "batch/vm/tracer.h"

typedef enum {
    PL_DO_MOVE,
    PL_DO_CHECK, /* that variable `a` has been assigned */
    PL_DO_TRAINING,
    PL_DO_EPOCH,
    PL_DO_SEQUENCE, /* `what` is the kind: a list, a tuple or a slice */
    PL_DO_RECORD,
    PL_DO_UNPACK, /* `a` into the registers that are its `inputs` */
    PL_DO_FIELD,
    PL_DO_INDEX, /* with one index */
    PL_DO_SLICE, /* the inputs are a value, a start, a stop and a step */
    PL_DO_INDEX_AXES,

    PL_DO_ADD,
    PL_DO_SUBTRACT,
    PL_DO_MULTIPLY,
    PL_DO_DIVIDE,
    PL_DO_FLOOR_DIVIDE,
    PL_DO_REMAINDER,
    PL_DO_POWER,
    PL_DO_MATMUL,
    PL_DO_EQUAL,
    PL_DO_NOT_EQUAL,
    PL_DO_LESS,
    PL_DO_LESS_EQUAL,
    PL_DO_GREATER,
    PL_DO_GREATER_EQUAL,
    PL_DO_IN,
    PL_DO_NOT_IN,
    PL_DO_LOGIC,  /* `and` or `or`, once a SHORTCUT has not been taken */
    PL_DO_APPEND, /* a + [b]; `what`, if not 0, is the register that says if the list is a variable's alone */
    PL_DO_NEGATE,
    PL_DO_NOT,

    PL_DO_JUMP,
    PL_DO_BRANCH,   /* jumps if the truth of `a` is `what` */
    PL_DO_SHORTCUT, /* likewise, with `a` as the result, but never for a tensor */
    PL_DO_WHILE,    /* counts a round, and jumps back */
    PL_DO_EACH,     /* begins a loop over `a`, whose state is in the result and the registers after it */
    PL_DO_RANGE,    /* likewise, over range(inputs) */
    PL_DO_NEXT,     /* gives the next item of the loop whose state is at `a` and jumps back, or goes on */
    PL_DO_MARK,     /* a comprehension marks its start, gathers its items, and then makes a list of them */
    PL_DO_GATHER,
    PL_DO_GATHERED, /* `what`, if not 0, is the type of every item */

    PL_DO_DEF, /* def `what`, whose frame starts at register `b` */
    PL_DO_RETURN,
    PL_DO_RETURN_TUPLE,
    PL_DO_CELL,
    PL_DO_LEN,
    PL_DO_INT,
    PL_DO_FUNCTION,
    PL_DO_EMIT, /* `what` is the output or metric, and `b` a pl_emit_kind */

    PL_DO_DEBUG,  /* begins a print or an assert, or jumps past it where the mode has no use for one */
    PL_DO_ASSUME, /* jumps if `a` is plain and true */
    PL_DO_END_DEBUG,
} pl_action;

/* A loop's registers. Over a range, the first is its step. */
enum { PL_LOOP_ITEMS, PL_LOOP_NEXT, PL_LOOP_LEFT, PL_LOOP_REGISTERS };

/* What a cell does with a `const` argument, at the most. */
typedef enum {
    PL_CONST_COMPUTES,
    PL_CONST_BRANCHES,
    PL_CONST_CHOOSES, /* a layer, say; or else the number is written in the call, or this is no `const` argument */
    PL_CONST_SIZES,   /* an argument, by a formula that no free size can stand for */
} pl_const_use;

/* What an argument of a cell was last time. Only its kind, its type, or what is compiled in still means anything. */
typedef struct {
    pl_value value;
    int32_t vocab;
    int32_t operand;     /* its place among the call's, unless it is compiled in */
    int32_t plain_below; /* a whole number under this needs no check */
    bool compiled_in, is_index;
    pl_const_use use;
    bool varied;   /* as pl_const_varies said */
    bool is_state; /* it is a variable that the def assigns more than once */
} pl_cached_argument;

/* One way in which a cell has been called. A place that sees several, one for each layer say, has a ring of them. */
typedef struct pl_call_cache {
    const pl_recipe *recipe; /* or NULL, if it is empty */
    int32_t number;          /* of that */
    bool all_tensors;        /* and none is unfinished */
    uint64_t unfinished;     /* a bit for each argument that becomes a literal, or is checked as an index */
    struct pl_call_cache *next;
    pl_cached_argument arguments[];
} pl_call_cache;

static inline size_t pl_call_cache_bytes(int32_t arguments)
{
    return sizeof(pl_call_cache) + (size_t)arguments * sizeof(pl_cached_argument);
}

/* What an instruction can read. */
typedef struct {
    pl_value *registers;
    const pl_value *constants;
} pl_scope;

static inline const pl_value *pl_scope_input(pl_scope scope, int32_t number)
{
    return number < 0 ? &scope.constants[~number] : &scope.registers[number];
}

typedef struct pl_instruction pl_instruction;
/* Does the VM's current instruction. `args` is a copy of its inputs. */
typedef bool pl_native(pl_vm *vm, pl_value *args, int count, pl_value *out);

struct pl_instruction {
    pl_action action;
    int32_t result;
    int32_t a, b; /* the first two inputs */
    int32_t count;
    int32_t what;
    int32_t jump; /* counted from this instruction */
    bool keep;    /* the result is stored or passed on, so a tensor expression ends here */
    bool fused;   /* the UNPACK or BRANCH that alone uses the result comes next, and may be done at once */
    const int32_t *inputs;
    const pl_node *node;
    const pl_str *keys; /* of a RECORD, or those of the record that a FIELD saw last */
    pl_native *native;
    int32_t builtin;    /* what it does to tensors, or -1 */
    int32_t positional; /* the inputs before the keywords */

    /* Inline caches: what it met last time. */
    uint64_t keys_generation;
    int32_t recipe;
    pl_ints parts;
    pl_call_cache *cache; /* of a cell: the one that served last */
};

typedef struct {
    int32_t entry;
    int32_t variables; /* 0 if none can be read before it is assigned, so that none needs clearing */
    int32_t registers;
} pl_routine;

struct pl_tracer {
    pl_registry *registry;
    const pl_model *model;
    PL_VEC(pl_instruction) code;
    PL_VEC(pl_value) constants;
    PL_VEC(pl_routine) routines; /* the model's defs, and then the added expressions */
    int32_t main;
    int32_t index_builtin, stack_builtin, add_builtin, len_builtin;
    uint64_t generations; /* begun so far, by all VMs */
    pl_arena storage;
};

/* A function of defs. */
typedef struct {
    const char *name;
    int least, most;     /* arguments */
    const char *keyword; /* its last argument may be given by this name */
    pl_native *native;
    bool on_tensors; /* it may be a part of a tensor expression, and checks its own keywords */
} pl_native_info;

const pl_native_info *pl_native_find(pl_str name);

#endif
