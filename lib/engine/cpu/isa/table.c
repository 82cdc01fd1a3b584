#include "engine/cpu/isa/vector.h"

const pl_kernels ISA(pl_kernels) = {
    .name = ISA_TITLE,
    .panel = PANEL,
    .pack = ISA(pl_pack),
    .product = ISA(pl_multiply),
    .outer = ISA(pl_add_outer),
    .tile = ISA(pl_run_tile),
    .pieces = ISA(pl_run_pieces),
    .sum = ISA(pl_add_up),
    .accumulate = ISA(pl_accumulate),
    .burn = ISA(pl_burn),
};
