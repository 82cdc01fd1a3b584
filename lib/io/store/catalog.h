/* Finds the header and the datasets of an HDF5 file, and trusts nothing in it. */
#ifndef PL_CATALOG_H
#define PL_CATALOG_H

#include "io/store/dataset.h"

typedef bool pl_dataset_filter(const char *path, void *context);

/* Set `container`, and `wanted` if some datasets need not be opened; leave the rest zero. It must not move. */
typedef struct {
    pl_container container;
    pl_dataset_filter *wanted;
    void *context;
    bool opens_members; /* of compound datasets, in a file that Pleat did not write */

    pl_header header;
    PL_VEC(pl_dataset) datasets; /* by path */
    bool complete;               /* all of them were found */
} pl_catalog;

bool pl_catalog_open(pl_catalog *catalog, pl_error *err);
/* The dataset whose path is `name` followed by `suffix`, or NULL. */
pl_dataset *pl_catalog_find(const pl_catalog *catalog, pl_str name, const char *suffix);
void pl_catalog_close(pl_catalog *catalog);

#endif
