/* What the parts of model/pretrained share. */
#ifndef PL_PRETRAINED_FOLDER_H
#define PL_PRETRAINED_FOLDER_H

#include "base/json.h"
#include "model/pretrained/pretrained.h"

#define PL_CONFIG "config.json"

typedef struct {
    const char *name;
    pl_str text;    /* NULL if the folder has no such file */
    pl_value *json; /* or NULL */
    bool of_head;   /* only the architecture's rules read it */
} pl_folder_file;

/* A number, string or boolean in one of the JSON files. */
typedef struct {
    int32_t file;
    const char *key; /* such as "normalizer.lowercase" or "architectures.0" */
    pl_value *value;
    bool supported;
    const pl_value *choices; /* those that a rule offered for it, or NULL */
} pl_folder_setting;

typedef struct {
    const char *name;
    pl_value value;
    int32_t setting; /* where it came from, or -1 */
    bool of_head;    /* the architecture's rules set it */
} pl_folder_constant;

/* The tensors that lie end to end in a parameter. With '#' in their names, they repeat along its first axis. */
typedef struct {
    const char *param;
    const pl_value *names;
    uint32_t count;
} pl_tensor_rule;

struct pl_pretrained {
    const char *path;
    const pl_header *stored; /* a checkpoint's copies of the files, which are read instead; or NULL */
    pl_arena storage;
    PL_VEC(pl_folder_file) files;
    PL_VEC(pl_folder_setting) settings;
    pl_names pieces, labels;

    /* What the rules have made of them. */
    const char *model; /* a bundled one's name, or a path; NULL if the architecture has none */
    PL_VEC(pl_folder_constant) constants;
    PL_VEC(const pl_value *) config_rules; /* each section's settings for the configuration */
    PL_VEC(pl_tensor_rule) tensors;
    PL_VEC(const char *) optional; /* patterns of tensors that a file or a model may lack */
    const pl_value *aliases;       /* older last parts of tensors' names, or NULL */
    const pl_value *architectures; /* the cases among which the folder's was found, or NULL */
};

extern const char *const pl_bundled_rules;

/* folder.c. The first takes `stored` as above, and `path` is then only for messages. */
pl_pretrained *pl_folder_open(const char *path, const pl_header *stored, pl_error *err);
/* Reads a file when it is first asked for, and lists its settings. Returns its number, also if it is absent, or -1. */
int32_t pl_folder_read(pl_pretrained *folder, const char *name, pl_error *err);
pl_value *pl_folder_json(const pl_pretrained *folder, const char *name);      /* NULL unless it has been read */
const pl_folder_setting *pl_folder_architecture(const pl_pretrained *folder); /* or NULL */

/* rules.c */
bool pl_folder_apply_rules(pl_pretrained *folder, pl_error *err);

/* tensors.c */
typedef struct {
    const char *name;
    const pl_param *param;
    int64_t offset; /* in the parameter */
    pl_shape shape;
} pl_tensor_part;
typedef PL_VEC(pl_tensor_part) pl_tensor_parts;
/* Lists the tensors that stand for a bound model's parameters. */
bool pl_folder_list_parts(const pl_pretrained *folder, const pl_model *model, pl_arena *arena, pl_tensor_parts *parts,
                          pl_error *err);
/* The vocabulary that has the head's labels, or -1. */
int32_t pl_folder_label_vocab(const pl_pretrained *folder, const pl_model *model);
/* Marks each parameter that it fills in `taken`. Those with an axis of the vocabulary `skipped` are left alone. */
bool pl_folder_load_tensors(const pl_pretrained *folder, pl_checkpoint *checkpoint, int32_t skipped, bool *taken,
                            pl_bytes *report, pl_error *err);

/* start.c */
/* The model's value for one of the folder's constants, if it has another; else NULL. */
const pl_value *pl_folder_changed(const pl_folder_constant *constant, const pl_model *model);

#endif
