/* Trains the cells of the bundled model graph-conv on adjacency lists in C. It writes each graph's class and loss,
 * or with -o the trained checkpoint.
 *
 *     cc -O2 graph-conv.c $(pkg-config --cflags --libs pleat) -o graph-conv
 *     ./graph-conv -e 10 -r 0.05 start.h5 <graphs.txt
 *
 * A graph in the input is its label and its number of nodes, and then for each node its kind, its number of neighbours
 * and those neighbours, counted from 0. The checkpoint's vocabularies name the kinds and the labels. */
#include <pleat.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    char kind[16];
    size_t degree, *neighbors;
} node;

typedef struct {
    char label[16];
    size_t size;
    node *nodes;
} graph;

static void *resize(void *block, size_t count, size_t size)
{
    block = reallocarray(block, count ? count : 1, size);
    if (!block)
        errx(1, "out of memory");
    return block;
}

/* The model, for one graph. Nothing is computed here: each call returns a handle. */
static pleat_value logits_of(pleat_model *model, const graph *g, int layers)
{
    pleat_value *room = resize(NULL, 3 * g->size, sizeof *room);
    pleat_value *states = room, *next = room + g->size, *near = room + 2 * g->size;
    for (size_t i = 0; i < g->size; i++)
        states[i] = PLEAT_CELL(model, "residue", pleat_text(g->nodes[i].kind));
    for (int layer = 0; layer < layers; layer++) {
        for (size_t i = 0; i < g->size; i++) {
            for (size_t j = 0; j < g->nodes[i].degree; j++)
                near[j] = states[g->nodes[i].neighbors[j]];
            pleat_value mean = pleat_reduce(model, PLEAT_MEAN, near, g->nodes[i].degree);
            next[i] = PLEAT_CELL(model, "convolve", pleat_number(layer), states[i], mean);
        }
        pleat_value *old = states;
        states = next;
        next = old;
    }
    pleat_value average = pleat_reduce(model, PLEAT_MEAN, states, g->size);
    pleat_value peak = pleat_reduce(model, PLEAT_MAX, states, g->size);
    free(room);
    return PLEAT_CELL(model, "classify", average, peak);
}

static void check(const pleat_model *model, bool ok)
{
    if (!ok)
        errx(1, "%s", pleat_message(model));
}

static void print_prediction(pleat_model *model, pleat_value logits, double loss)
{
    size_t classes = pleat_size(model, logits), best = 0;
    float *scores = resize(NULL, classes, sizeof *scores);
    check(model, pleat_read(model, logits, scores, classes));
    for (size_t i = 1; i < classes; i++)
        best = scores[i] > scores[best] ? i : best;
    printf("%s %.9g\n", pleat_entry(model, "classes", (int64_t)best), loss);
    free(scores);
}

/* Takes a step on a batch, or prints what is predicted for it. Returns the summed loss. */
static double run_batch(pleat_model *model, pleat_mode mode, const graph *graphs, size_t first, size_t count)
{
    double layers, total = 0;
    pleat_value *logits = resize(NULL, count, sizeof *logits);
    check(model, pleat_constant(model, "LAYERS", &layers) && pleat_begin(model, mode));
    for (size_t i = 0; i < count; i++) {
        const graph *g = &graphs[first + i];
        pleat_example(model, (int64_t)(first + i));
        logits[i] = logits_of(model, g, (int)layers);
        pleat_loss(model, PLEAT_CELL(model, "score", logits[i], pleat_text(g->label)));
    }
    check(model, mode == PLEAT_PREDICT || pleat_backward(model));
    const double *losses = pleat_losses(model);
    check(model, losses);
    for (size_t i = 0; i < count; i++) {
        total += losses[i];
        if (mode == PLEAT_PREDICT)
            print_prediction(model, logits[i], losses[i]);
    }
    check(model, mode == PLEAT_PREDICT || pleat_update(model));
    free(logits);
    return total;
}

static double run_all(pleat_model *model, pleat_mode mode, const graph *graphs, size_t count, size_t batch)
{
    double loss = 0;
    for (size_t first = 0; first < count; first += batch)
        loss += run_batch(model, mode, graphs, first, count - first < batch ? count - first : batch);
    return loss / (double)count;
}

static bool read_node(node *n, size_t nodes)
{
    if (scanf("%15s %zu", n->kind, &n->degree) != 2 || n->degree > nodes)
        return false;
    n->neighbors = resize(NULL, n->degree, sizeof *n->neighbors);
    for (size_t j = 0; j < n->degree; j++)
        if (scanf("%zu", &n->neighbors[j]) != 1 || n->neighbors[j] >= nodes)
            return false;
    return true;
}

static graph *read_graphs(size_t *count)
{
    graph *graphs = NULL;
    graph g;
    for (*count = 0; scanf("%15s", g.label) == 1; graphs[(*count)++] = g) {
        if (scanf("%zu", &g.size) != 1)
            errx(1, "graph %zu lacks its number of nodes", *count);
        g.nodes = resize(NULL, g.size, sizeof *g.nodes);
        for (size_t i = 0; i < g.size; i++)
            if (!read_node(&g.nodes[i], g.size))
                errx(1, "graph %zu: node %zu needs a kind, a count, and so many of the graph's nodes", *count, i);
        graphs = resize(graphs, *count + 1, sizeof *graphs);
    }
    if (!*count)
        errx(1, "there are no graphs");
    return graphs;
}

static void free_graphs(graph *graphs, size_t count)
{
    for (graph *g = graphs; g < graphs + count; g++) {
        for (size_t i = 0; i < g->size; i++)
            free(g->nodes[i].neighbors);
        free(g->nodes);
    }
    free(graphs);
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    pleat_options options = {0};
    const char *rate = "0.01", *output = NULL;
    int epochs = 0, batch = 64;
    for (int option; (option = getopt(argc, argv, "e:b:r:j:d:o:")) != -1;) {
        switch (option) {
        case 'e':
            epochs = atoi(optarg);
            break;
        case 'b':
            batch = atoi(optarg);
            break;
        case 'r':
            rate = optarg;
            break;
        case 'j':
            options.threads = atoi(optarg);
            break;
        case 'd':
            options.device = optarg;
            break;
        case 'o':
            output = optarg;
            break;
        default:
            return 2;
        }
    }
    if (optind != argc - 1 || batch < 1)
        errx(2, "usage: [-e EPOCHS] [-b BATCH] [-r RATE] [-j THREADS] [-d DEVICE] [-o OUTPUT] CHECKPOINT <GRAPHS");

    pleat_error error;
    pleat_model *model = pleat_load(argv[optind], &options, &error);
    if (!model)
        errx(1, "%s", error.text);
    check(model, pleat_set(model, "optimizer", "sgd") && pleat_set(model, "lr", rate));
    size_t count;
    graph *graphs = read_graphs(&count);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        double start = seconds();
        double loss = run_all(model, PLEAT_TRAIN, graphs, count, (size_t)batch);
        fprintf(stderr, "epoch %d: loss %.4f, %.0f graphs/s\n", epoch, loss, (double)count / (seconds() - start));
        pleat_end_epoch(model);
    }
    if (output)
        check(model, pleat_save(model, output));
    else
        run_all(model, PLEAT_PREDICT, graphs, count, (size_t)batch);
    free_graphs(graphs, count);
    pleat_free(model);
    return fclose(stdout) ? 1 : 0;
}
