#include "model/lang/bundled.h"

#include "base/embed.h"

#include <stddef.h>

#define BUNDLED(name, symbol, path) PL_EMBED(symbol, path)
#include "bundled.inc"
#undef BUNDLED

const pl_bundled_file pl_bundled_files[] = {
#define BUNDLED(name, symbol, path) {name, symbol},
#include "bundled.inc"
    {NULL, NULL},
};
