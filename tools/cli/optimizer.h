/* The optimiser's options, which `train` and `checkpoint apply` share. */
#ifndef CLI_OPTIMIZER_H
#define CLI_OPTIMIZER_H

#include "cli/cli.h"
#include "model/weights/checkpoint.h"

/* Rows for a table of cli_option, without a comma after the last. `pairs` is a cli_list *. */
/* clang-format off */
#define CLI_OPTIMIZER_OPTIONS(pairs)                                                                                   \
    {"optimizer", 0, CLI_PAIRS, pairs, "NAME", "sgd, momentum, adagrad, rmsprop, adadelta, adam (at first) or adamw"}, \
    {"lr", 0, CLI_PAIRS, pairs, "X", "the learning rate"},                                                             \
    {"momentum", 0, CLI_PAIRS, pairs, "X", "for sgd, momentum and rmsprop"},                                           \
    {"beta1", 0, CLI_PAIRS, pairs, "X", "the decay of Adam's mean"},                                                   \
    {"beta2", 0, CLI_PAIRS, pairs, "X", "the decay of Adam's mean square"},                                            \
    {"rho", 0, CLI_PAIRS, pairs, "X", "the decay of the mean squares of rmsprop and adadelta"},                        \
    {"epsilon", 0, CLI_PAIRS, pairs, "X", "added to what the gradient is divided by"},                                 \
    {"weight-decay", 0, CLI_PAIRS, pairs, "X", "an L2 penalty; for adamw, decoupled decay"},                           \
    {"clip", 0, CLI_PAIRS, pairs, "X", "the largest norm of the whole mean gradient; 0 for no limit"},                 \
    {"clip-value", 0, CLI_PAIRS, pairs, "X", "the largest size of each number in it; 0 for no limit"},                 \
    {"schedule", 0, CLI_PAIRS, pairs, "CURVE", "of the rate, as linear:5000, cosine:10epochs or step:2epochs:0.5"},    \
    {"warmup", 0, CLI_PAIRS, pairs, "STEPS", "raise the rate linearly over the first steps"},                          \
    {"param-lr", 0, CLI_PAIRS, pairs, "NAME=X", "a rate for the parameters that match NAME; may be repeated"},         \
    {"param-decay", 0, CLI_PAIRS, pairs, "NAME=X", "a weight decay for them; NAME may end in rows, as w[0] or w[2:]"}, \
    {"freeze", 0, CLI_PAIRS, pairs, "NAME", "leave the parameters that match NAME as they are; may be repeated"},      \
    {"unfreeze", 0, CLI_PAIRS, pairs, "NAME", "train them again"}
/* clang-format on */

/* Changes the checkpoint's settings. A bad value is a wrong call, and exits. */
void cli_apply_optimizer(pl_checkpoint *checkpoint, const cli_list *pairs);

#endif
