/* Pleat's own files. Checksums stop nearly any change to their bytes, so most of these harnesses take their input as
 * edits to the tables in checkpoint.h5 and tape.h5, which is what a stranger with h5py can do. */
#include "fuzz.h"
#include "io/store/bundle.h"
#include "run/input_grads.h"
#include "run/session.h"

bool fuzz_frames(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_table_reader *reader = pl_table_reader_open(fuzz_file("frames", input), NULL, err);
    pl_table table = {0};
    bool ok = reader && pl_table_reader_rest(reader, &table, err);
    pl_table_free(&table);
    pl_table_reader_free(reader);
    return ok;
}

/* Each three bytes choose a place among all of these, and give its new byte. */
static void edit(const pl_str *parts, size_t count, pl_str input)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].length;
    for (const uint8_t *at = (const uint8_t *)input.at; total && input.length >= 3; at += 3, input.length -= 3) {
        const pl_str *part = parts;
        size_t place = (at[0] | (size_t)at[1] << 8) % total;
        while (place >= part->length)
            place -= part++->length;
        ((char *)part->at)[place] = (char)at[2];
    }
}

static void edit_table(const pl_header *header, const pl_table *table, pl_str input)
{
    PL_VEC(pl_str) parts = {0};
    pl_each(note, header)
        pl_push(&parts, pl_str_of(note->text));
    pl_each(column, &table->columns)
        if ((*column)->dtype != PL_TEXT)
            pl_push(&parts, (pl_str){(*column)->data.at, (*column)->data.count});
    edit(parts.at, parts.count, input);
    pl_release(&parts);
}

bool fuzz_bundle(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    static pl_table sound;
    if (!sound.examples) {
        pl_table_reader *reader = pl_table_reader_open("traces.h5", NULL, err);
        if (!reader || !pl_table_reader_rest(reader, &sound, err))
            abort();
        pl_table_reader_free(reader);
    }
    pl_table bundle = {0}, table = {0}, copy = {0};
    if (!pl_bundle(&bundle, &sound, err))
        abort();
    edit_table(&(pl_header){0}, &bundle, input);
    const pl_column *bytes = pl_table_find(&bundle, PL_BUNDLE_COLUMN);
    bool ok = bytes && pl_unbundle(&table, (pl_str){bytes->data.at, bytes->data.count}, err) &&
              pl_table_append(&copy, &table, err);
    pl_table_free(&bundle);
    pl_table_free(&table);
    pl_table_free(&copy);
    return ok;
}

static const pl_checkpoint *sound_checkpoint(void)
{
    static pl_checkpoint *checkpoint;
    pl_error err;
    if (!checkpoint && !(checkpoint = pl_checkpoint_load("checkpoint.h5", false, &err)))
        abort();
    return checkpoint;
}

static bool gather_input_grads(pl_worker *worker, void *grads, pl_error *err)
{
    return pl_input_grads_gather(grads, &worker->graph, worker->engine, !worker->truncated, err);
}

/* Runs the first batch of tape.h5 forward and backward, after these edits. */
static bool run_tape(const pl_checkpoint *checkpoint, pl_str edits, pl_error *err)
{
    static pl_batches *batches;
    static pl_table sound;
    static pl_pool *pool;
    if (!batches) {
        batches = pl_batches_open((const char *[]){"tape.h5"}, 1, NULL, &(pl_batch_options){0}, err);
        if (!batches || pl_batches_next(batches, &sound, err) <= 0 || !(pool = pl_pool_new(1, err)))
            abort();
    }
    pl_table batch = {0};
    pl_input_grads input_grads = {0};
    pl_session_options options = {.engine = {.pool = pool, .training = true, .backward = true, .input_grads = true},
                                  .outputs = true};
    pl_session *session = pl_session_open(checkpoint, NULL, &options, err);
    bool ok = session && pl_table_append(&batch, &sound, err);
    if (ok) {
        edit_table(&(pl_header){0}, &batch, edits);
        pl_gradients gradients;
        pl_gradients_init(&gradients, checkpoint->model);
        session->reverses = session->unsliced = true;
        session->gradients = &gradients;
        session->after_slice = gather_input_grads;
        session->context = &input_grads;
        ok = pl_session_run(session, batches, &batch, err);
        pl_gradients_free(&gradients);
    }
    pl_input_grads_free(&input_grads);
    pl_session_free(session);
    pl_table_free(&batch);
    return ok;
}

bool fuzz_tape(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    return run_tape(sound_checkpoint(), input, err);
}

static bool write_edited(const char *from, const char *to, pl_str edits, pl_error *err)
{
    pl_header header = {0};
    pl_table table = {0};
    pl_table_reader *reader = pl_table_reader_open(from, NULL, err);
    if (!reader || !pl_table_reader_rest(reader, &table, err))
        abort();
    pl_header_copy(&header, pl_table_reader_header(reader));
    edit_table(&header, &table, edits);
    pl_table_writer *writer = pl_table_writer_open(to, &header, err);
    bool ok = writer && pl_table_writer_put(writer, &table, err) && pl_table_writer_finish(writer, err);
    pl_table_writer_free(writer);
    pl_table_reader_free(reader);
    pl_table_free(&table);
    pl_header_free(&header);
    return ok;
}

bool fuzz_checkpoint(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_checkpoint *checkpoint =
        write_edited("checkpoint.h5", "edited.h5", input, err) ? pl_checkpoint_load("edited.h5", true, err) : NULL;
    bool ok = checkpoint && run_tape(checkpoint, pl_str_of(""), err);
    pl_checkpoint_free(checkpoint);
    return ok;
}

/* The input is a letter for each operand's type, a colon, and the spelling. */
bool fuzz_spelling(const char *variant, pl_str input, pl_error *err)
{
    (void)variant;
    pl_registry *registry = pl_registry_new(sound_checkpoint()->model, err);
    const int32_t choices[] = {PL_FLOAT_TYPE,
                               PL_INDEX_TYPE,
                               PL_NUMBER_TYPE,
                               PL_TEXT_TYPE,
                               PL_ZERO_TYPE,
                               pl_registry_type(registry, PL_TYPE_FLOAT, &(pl_shape){1, {2}}, -1),
                               pl_registry_type(registry, PL_TYPE_DATA, &(pl_shape){1, {2}}, -1),
                               pl_registry_type(registry, PL_TYPE_FLOAT, &(pl_shape){2, {3, 2}}, -1)};
    pl_ints types = {0};
    for (; input.length && *input.at != ':'; input.at++, input.length--)
        pl_push(&types, choices[(uint8_t)*input.at % PL_COUNT(choices)]);
    pl_str spelling = {input.at + !!input.length, input.length - !!input.length};
    int32_t recipe = pl_recipe_parse(registry, spelling, types.at, (int)types.count, err);
    bool ok = recipe >= 0;
    if (ok && registry->recipes.at[recipe]->form != PL_FORM_SEGMENT) {
        pl_program program;
        ok = pl_recipe_compile(registry, recipe, true, &program, err);
        pl_program_free(&program);
    }
    pl_release(&types);
    pl_registry_free(registry);
    return ok;
}
