/* Pleat from C; see pleat(3). Walk your own data as if the batch size were 1, and Pleat batches the calls:
 *
 *     pleat_value encode(pleat_model *model, const tree *node)
 *     {
 *         if (node->word)
 *             return PLEAT_CELL(model, "leaf", pleat_text(node->word));
 *         return PLEAT_CELL(model, "join", encode(model, node->left), encode(model, node->right));
 *     }
 *
 *     pleat_error error;
 *     pleat_model *model = pleat_load("start.h5", NULL, &error);
 *     if (!model)
 *         errx(1, "%s", error.text);
 *     pleat_begin(model, PLEAT_TRAIN);
 *     for (int i = 0; i < count; i++) {
 *         pleat_example(model, i);
 *         pleat_loss(model, PLEAT_CELL(model, "cost", encode(model, trees[i]), pleat_text(labels[i])));
 *     }
 *     if (!pleat_backward(model) || !pleat_update(model) || !pleat_save(model, "next.h5"))
 *         errx(1, "%s", pleat_message(model));
 *     pleat_free(model);
 *
 * A failure gives false, NULL or a value of kind PLEAT_FAILED. One that happens while a batch is built or run spoils
 * the batch: all that follows fails too and keeps the first message, so it is enough to check at the end. A model
 * belongs to one thread at a time, and models share nothing. The library never prints or exits. */
#ifndef PLEAT_H
#define PLEAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Models */

typedef struct pleat_model pleat_model;

typedef struct {
    char text[2048];
} pleat_error;

/* All zeros, or NULL, gives the defaults. */
typedef struct {
    int threads; /* the caller's among them; 0 is 1, -1 is all that are available, and -2 as many as the tools use */
    const char *device;   /* "cpu", "cuda" or "cuda:N" */
    uint64_t seed;        /* for fresh weights and for random draws */
    bool input_gradients; /* the backward pass also reaches what pleat_data was given */
    bool bf16;            /* as --precision bf16 in run-forward(1) */
    int64_t max_pauses;   /* as --max-pauses, for pleat_run */
} pleat_options;

typedef struct {
    const char *name;
    const char *const *entries; /* in row order, up to a NULL; an open vocabulary gets "<unk>" before them */
} pleat_vocab;

typedef struct {
    const char *name;           /* a file or a bundled model; with `text`, only a name for messages, or NULL */
    const char *text;           /* the model itself, or NULL */
    const char *const *defines; /* "NAME=VALUE", up to a NULL; or NULL */
    const pleat_vocab *vocabs;  /* all that the model declares, up to one without a name; or NULL */
} pleat_source;

const char *pleat_version(void);
bool pleat_load_plugin(const char *path, pleat_error *error); /* for the whole process, before it starts threads */

pleat_model *pleat_load(const char *checkpoint, const pleat_options *options, pleat_error *error);
pleat_model *pleat_create(const pleat_source *source, const pleat_options *options, pleat_error *error);
bool pleat_save(pleat_model *model, const char *checkpoint);
void pleat_free(pleat_model *model);
const char *pleat_message(const pleat_model *model); /* about the last failure */

bool pleat_constant(pleat_model *model, const char *name, double *value);
const char *pleat_entry(pleat_model *model, const char *vocab, int64_t number); /* NULL past the last */

const char *pleat_format(const pleat_model *model);             /* its `input`, or NULL */
bool pleat_set_precision(pleat_model *model, const char *name); /* as --precision; it drops the gradients */

/* A parameter, in the model's own memory. */
typedef struct {
    const char *name;
    int rank;
    const int64_t *sizes;
    float *weights;        /* until the model is freed; after writing there, call pleat_weights_changed */
    const float *gradient; /* summed since the last update, or NULL for zero; until the model is next used */
    const int32_t *rows;   /* if not NULL, the gradient has only these rows, and the others are zero */
    size_t row_count;
} pleat_parameter;

bool pleat_parameter_at(pleat_model *model, size_t number, pleat_parameter *parameter); /* false past the last */
void pleat_weights_changed(pleat_model *model);                                         /* ends the batch */

/* Values */

typedef enum { PLEAT_FAILED, PLEAT_HANDLE, PLEAT_NUMBER, PLEAT_TEXT, PLEAT_WEIGHT, PLEAT_ZEROS } pleat_kind;

/* A handle stands for a tensor that may not be computed yet, and lasts as long as its batch. The other kinds are plain:
 * they belong to no batch, and borrow their string. */
typedef struct {
    pleat_kind kind;
    union {
        uint64_t handle;
        double number;
        const char *text;
    };
} pleat_value;

pleat_value pleat_number(double number);    /* for a `const`, `int` or `[]` argument */
pleat_value pleat_text(const char *text);   /* for a vocabulary argument */
pleat_value pleat_weight(const char *name); /* a parameter */
pleat_value pleat_zeros(void);              /* of the shape that their use asks for */

/* Batches that you build */

typedef enum { PLEAT_PREDICT, PLEAT_TRAIN } pleat_mode;
typedef enum { PLEAT_SUM, PLEAT_MEAN, PLEAT_MAX, PLEAT_MIN } pleat_reduction;

bool pleat_begin(pleat_model *model, pleat_mode mode); /* ends the batch before */
/* What follows belongs to this example, new or not. The id names it in messages and keys its random draws. */
bool pleat_example(pleat_model *model, int64_t id);

pleat_value pleat_data(pleat_model *model, const float *values, int rank, const int64_t *sizes); /* copies them */
pleat_value pleat_indices(pleat_model *model, const int32_t *values, size_t count);              /* for `int[n]` */
pleat_value pleat_entries(pleat_model *model, const char *vocab, const char *const *texts,
                          size_t count); /* `vocab[n]` */
pleat_value pleat_stack(pleat_model *model, const pleat_value *items, size_t count);
pleat_value pleat_reduce(pleat_model *model, pleat_reduction how, const pleat_value *items, size_t count);
/* These four give their first result, and pleat_result gives any of them, counted from 0. */
pleat_value pleat_cell(pleat_model *model, const char *name, const pleat_value *arguments, size_t count);
pleat_value pleat_softmax(pleat_model *model, const pleat_value *items, size_t count);
pleat_value pleat_top(pleat_model *model, size_t k, const pleat_value *scores, const pleat_value *items, size_t count);
pleat_value pleat_rows(pleat_model *model, pleat_value tensor); /* a result for each row */
pleat_value pleat_result(pleat_model *model, pleat_value first, size_t which);
#define PLEAT_CELL(model, name, ...)                            \
    pleat_cell(model, name, (const pleat_value[]){__VA_ARGS__}, \
               sizeof((const pleat_value[]){__VA_ARGS__}) / sizeof(pleat_value))

bool pleat_loss(pleat_model *model, pleat_value term); /* adds it to the example's loss */

/* `count` must be the value's size. Reading a handle runs all that is pending. Weights need no batch. */
size_t pleat_size(pleat_model *model, pleat_value value); /* in floats; 0 for a failure */
bool pleat_read(pleat_model *model, pleat_value value, float *values, size_t count);
bool pleat_write(pleat_model *model, pleat_value weight, const float *values, size_t count); /* ends the batch */
const double *pleat_losses(pleat_model *model); /* so far, by example in order of arrival; until the batch changes */

/* Batches that the model's own `main` builds */

/* Runs all the examples in `text`, and returns their number, or -1. A NULL format is the model's own. PLEAT_TRAIN runs
 * the backward pass too. The next two give memory that lasts until the next call. */
int64_t pleat_run(pleat_model *model, pleat_mode mode, const char *format, const char *text);
const float *pleat_output(pleat_model *model, size_t example, const char *name, size_t *count); /* rows, end to end */
const char *pleat_json(pleat_model *model); /* the lines of run-forward --json */

/* Examples as values */

typedef enum {
    PLEAT_NULL,
    PLEAT_BOOL,
    PLEAT_WHOLE,
    PLEAT_REAL,
    PLEAT_STRING,
    PLEAT_LIST,
    PLEAT_RECORD
} pleat_item_kind;

/* An example is an array of items in the order of writing: a list or record, and then its parts. {"x": [1.5]} is
 * {PLEAT_RECORD, .count = 1}, {PLEAT_LIST, .key = "x", .count = 1}, {PLEAT_REAL, .real = 1.5}. */
typedef struct {
    pleat_item_kind kind;
    bool wants_gradient; /* a PLEAT_REAL, for pleat_backward_from */
    const char *key;     /* of a record's part */
    union {
        int64_t whole; /* also a PLEAT_BOOL */
        double real;
        const char *text;
        size_t count;
    };
} pleat_item;

/* Any number of models and threads may use a set of examples while none is added. */
typedef struct pleat_examples pleat_examples;

pleat_examples *pleat_examples_new(int64_t first_id); /* NULL if memory has run out */
/* Copies one example. With a format, a string is parsed in it, and a graph may be in any form that `graphs` reads. */
bool pleat_examples_add(pleat_examples *examples, const char *format, const pleat_item *items, size_t count,
                        pleat_error *error);
/* Adds all that these files hold, up to a NULL. `columns` is as --columns, or NULL. */
bool pleat_examples_read(pleat_examples *examples, const char *format, const char *const *paths, const char *columns,
                         pleat_error *error);
size_t pleat_examples_count(const pleat_examples *examples);
char *pleat_examples_json(const pleat_examples *examples, pleat_error *error); /* an array; release it with free() */
pleat_examples *pleat_examples_select(const pleat_examples *examples, const int64_t *places, size_t count,
                                      pleat_error *error);
void pleat_examples_free(pleat_examples *examples);

/* Traces examples ahead, as parse-to-trace(1) does, which pays if they are used more than once. */
pleat_examples *pleat_prepare(pleat_model *model, const pleat_examples *examples);
bool pleat_save_traces(pleat_model *model, const pleat_examples *examples, const char *path);
/* As `checkpoint init`: the vocabularies come from the examples, and from the folder of a published model. Either may
 * be NULL. With a folder, the source needs no name or text. On success, `error` has lines for the user, or none. */
pleat_model *pleat_init(const pleat_source *source, const char *pretrained, const pleat_examples *examples,
                        const pleat_options *options, pleat_error *error);

typedef struct {
    bool training; /* as the model reads it */
    bool backward; /* pleat_backward_from may follow; the examples are then one batch, and must last until it has */
    uint64_t seed; /* added to the model's, for random draws */
    int64_t batch; /* examples in a batch; 0 is 64 */
} pleat_pass;

typedef struct {
    int64_t rank, sizes[4];
} pleat_shape;

/* The rows of numbers that the examples gave to an output. */
typedef struct {
    const char *name;
    const int64_t *starts;     /* examples + 1 row numbers */
    const pleat_shape *shapes; /* by row */
    const float *values;       /* the rows, end to end */
    size_t value_count;
} pleat_output_rows;

typedef struct {
    size_t examples, output_count;
    const float *losses;
    const pleat_output_rows *outputs;
    const char *json;   /* an array as from run-forward --json, with null in place of losses and rows of numbers */
    size_t input_count; /* numbers in the examples that want a gradient */
} pleat_results;

/* Runs `main`. A NULL pass is all zeros. The results last until the next call. */
const pleat_results *pleat_forward(pleat_model *model, const pleat_examples *examples, const pleat_pass *pass);
/* Follows pleat_forward, once. It takes gradients that are laid out as the results' `losses` and as each output's
 * `values`, where NULL is zero, and adds to those of the weights. `inputs` gets `input_count` floats, unless NULL. */
bool pleat_backward_from(pleat_model *model, const float *losses, const float *const *outputs, float *inputs);

/* Training */

typedef struct {
    int64_t epoch, done, total; /* from 1; examples of this epoch */
    double loss;                /* of an example, so far in the epoch */
    const char *report;         /* a line of train's --log, or NULL after a mere step */
} pleat_progress;

/* The options of train(1). Where one is 0, it counts as not given. */
typedef struct {
    int64_t epochs, batch, max_calls, patience, save_every, log_every, valid_every;
    const int64_t *seed;
    int shuffle, by_length; /* 1 for yes, and -1 for no */
    const pleat_examples *valid;
    const char *output, *best, *monitor;
    /* False stops training after this step, so that it can be resumed. On the CPU it may use or save the model. */
    bool (*callback)(void *context, const pleat_progress *progress);
    void *context;
} pleat_training;

bool pleat_train(pleat_model *model, const pleat_examples *examples, const pleat_training *training);
void pleat_clear_gradients(pleat_model *model);

/* Runs what is pending, and adds the gradient of the batch's losses to those since the last update. */
bool pleat_backward(pleat_model *model);
bool pleat_gradient(pleat_model *model, pleat_value weight_or_data, float *values, size_t count);
/* An option of train(1) for the optimiser, without its dashes: "optimizer" first, then "lr", "clip", "freeze", ... */
bool pleat_set(pleat_model *model, const char *option, const char *value);
/* One step on the summed gradients divided by the number of their examples. It clears them, and ends the batch. */
bool pleat_update(pleat_model *model);
bool pleat_end_epoch(pleat_model *model); /* for `epoch` in the model, and for the rate's schedule */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
