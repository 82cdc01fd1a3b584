#include "io/store/catalog.h"

#include "io/store/attributes.h"
#include "io/store/stream.h"

enum {
    MAX_DEPTH = 32,
    SMALLEST_LINK = 8,           /* bytes in a file */
    UNWRITTEN_BYTES = 256 << 20, /* a dataset that was never filled takes no room, and reads as zeros */
    MOST_EXPANSION = 100,        /* of a whole file, by compression */
};

typedef struct {
    pl_catalog *catalog;
    pl_bytes path;
    int depth;
    size_t links_left; /* a group may hold itself, or be held many times */
    double room;
    bool reported;
    pl_error *err;
} walk;

static bool walk_group(walk *walk, hid_t group);

static bool take_long_attribute(pl_catalog *catalog, pl_dataset *dataset, pl_error *err)
{
    pl_table table = {0};
    pl_column *column = pl_table_column(&table, dataset->path, PL_TEXT, PL_WHOLE, NULL);
    bool ok = pl_dataset_append(dataset, 0, 1, column, err);
    if (ok)
        pl_header_set(&catalog->header, dataset->path + sizeof PL_LONG_ATTRIBUTES, column->data.at);
    pl_table_free(&table);
    return ok;
}

static bool is_long_attribute(const pl_catalog *catalog, const pl_dataset *dataset)
{
    bool ours = catalog->container.image || pl_header_get(&catalog->header, PL_FORMAT_ATTRIBUTE);
    return ours && !strncmp(dataset->path, PL_LONG_ATTRIBUTES "/", sizeof PL_LONG_ATTRIBUTES) && dataset->usable &&
           dataset->dtype == PL_TEXT && dataset->rows == 1;
}

static bool add_dataset(walk *walk, hid_t id, int member)
{
    pl_catalog *catalog = walk->catalog;
    pl_dataset dataset;
    bool ok = pl_dataset_open(&dataset, &catalog->container, walk->path.at, id, member, &walk->room, walk->err);
    if (ok && is_long_attribute(catalog, &dataset)) {
        ok = take_long_attribute(catalog, &dataset, walk->err);
    } else if (ok) {
        pl_push(&catalog->datasets, dataset);
        return true;
    }
    pl_dataset_close(&dataset);
    return ok;
}

/* Each member of a compound type, as of NumPy's structured arrays, counts as the dataset PATH/MEMBER. */
static bool add_members(walk *walk, hid_t id)
{
    hid_t type = H5Dget_type(id);
    int count = H5Tget_class(type) == H5T_COMPOUND ? H5Tget_nmembers(type) : 0;
    bool ok = true;
    size_t parent = walk->path.count;
    for (int i = 0; ok && i < count; i++, walk->path.count = parent) {
        char *name = H5Tget_member_name(type, (unsigned)i);
        pl_printf(&walk->path, "/%s", name ? name : "");
        H5free_memory(name);
        H5Iinc_ref(id);
        ok = add_dataset(walk, id, i);
    }
    H5Tclose(type);
    if (count <= 0)
        return add_dataset(walk, id, -1);
    H5Dclose(id);
    return ok;
}

static bool visit_object(walk *walk, hid_t group, const char *name)
{
    pl_catalog *catalog = walk->catalog;
    hid_t object = H5Oopen(group, name, H5P_DEFAULT);
    if (!pl_container_check(&catalog->container, object, walk->err))
        return pl_fail_in(walk->err, "/%s", walk->path.at);
    H5I_type_t type = H5Iget_type(object);
    if (type == H5I_DATASET && (!catalog->wanted || catalog->wanted(walk->path.at, catalog->context)))
        return catalog->opens_members ? add_members(walk, object) : add_dataset(walk, object, -1);
    bool ok = type != H5I_GROUP || walk_group(walk, object);
    H5Oclose(object);
    return ok;
}

typedef struct {
    walk *walk;
    hid_t group;
    const char *name;
    bool hard;
} link_visit;

static bool follow_link(void *context, pl_error *err)
{
    const link_visit *link = context;
    walk *walk = link->walk;
    pl_printf(&walk->path, walk->path.count ? "/%s" : "%s", link->name);
    if (!link->hard || strchr(link->name, '/'))
        return pl_fail(err, "/%s is a soft or external link, which is not followed", walk->path.at);
    if (walk->depth > MAX_DEPTH || !walk->links_left--)
        return pl_fail(err, "its groups are nested too deeply, or hold themselves");
    return visit_object(walk, link->group, link->name);
}

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    walk *walk = context;
    size_t parent = walk->path.count;
    walk->reported = !pl_guard(follow_link, &(link_visit){walk, group, name, link->type == H5L_TYPE_HARD}, walk->err);
    walk->path.count = parent;
    return walk->reported ? -1 : 0;
}

static bool walk_group(walk *walk, hid_t group)
{
    walk->depth++;
    /* HDF5 1.10 crashes when it sorts the links of a large group that is damaged. */
    herr_t status = H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_link, walk);
    walk->depth--;
    return !walk->reported && pl_container_check(&walk->catalog->container, status, walk->err);
}

static bool check_format(const pl_catalog *catalog, pl_error *err)
{
    const char *version = pl_header_get(&catalog->header, PL_FORMAT_ATTRIBUTE);
    if (version && strcmp(version, PL_FORMAT_VERSION) != 0)
        return pl_fail(err, "it has format version %.20s, and this Pleat reads version " PL_FORMAT_VERSION, version);
    if (version && catalog->container.size > catalog->container.extent)
        return pl_fail(err, "other data follows the end of the HDF5 file; files cannot be joined with cat");
    return true;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const pl_dataset *)a)->path, ((const pl_dataset *)b)->path);
}

bool pl_catalog_open(pl_catalog *catalog, pl_error *err)
{
    PL_HOLD_HDF5();
    pl_container *container = &catalog->container;
    if (!pl_container_open(container, err) || !pl_attributes_read(container, &catalog->header, err) ||
        !check_format(catalog, err))
        return false;
    catalog->opens_members &= !pl_header_get(&catalog->header, PL_FORMAT_ATTRIBUTE);
    walk walk = {
        .catalog = catalog,
        .links_left = container->size / SMALLEST_LINK,
        .room = (double)container->size * MOST_EXPANSION + UNWRITTEN_BYTES,
        .err = err,
    };
    catalog->complete = walk_group(&walk, container->file);
    pl_release(&walk.path);
    if (catalog->datasets.count)
        qsort(catalog->datasets.at, catalog->datasets.count, sizeof(pl_dataset), by_path);
    return catalog->complete;
}

pl_dataset *pl_catalog_find(const pl_catalog *catalog, pl_str name, const char *suffix)
{
    pl_bytes path = {0};
    pl_put(&path, name);
    pl_put(&path, pl_str_of(suffix));
    pl_dataset key = {.path = path.at};
    pl_dataset *found = bsearch(&key, catalog->datasets.at, catalog->datasets.count, sizeof key, by_path);
    pl_release(&path);
    return found;
}

void pl_catalog_close(pl_catalog *catalog)
{
    PL_HOLD_HDF5();
    pl_each(dataset, &catalog->datasets)
        pl_dataset_close(dataset);
    pl_release(&catalog->datasets);
    pl_header_free(&catalog->header);
    pl_container_close(&catalog->container);
}
