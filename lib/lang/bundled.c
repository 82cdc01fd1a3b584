#include "lang/bundled.h"

#include <stddef.h>

#define BUNDLED(name, symbol, path)                                                           \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char symbol[] __attribute__((visibility("hidden")));
#include "bundled.inc"
#undef BUNDLED

const pl_bundled_file pl_bundled_files[] = {
#define BUNDLED(name, symbol, path) {name, symbol},
#include "bundled.inc"
    {NULL, NULL},
};
