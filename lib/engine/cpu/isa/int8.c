/* Products with a weight in 8-bit integers, for inference.
 *
 * The inputs are cut into blocks. In each, a row becomes low + step * byte, and a column of the weight scale * byte.
 * A block's sum of products is an exact integer, and the blocks are added in float32 in order. All of that depends on
 * one row and one column alone, so neither the batch nor the threads change a bit.
 *
 * A *word* is the four bytes that an instruction multiplies and adds in one lane. Word i of a CHUNK of inputs holds the
 * inputs i, LANES + i, 2 * LANES + i and 3 * LANES + i, so that shifts alone put it together. */
#include "engine/cpu/isa/vector.h"

#if defined(__AVX2__) || defined(__aarch64__)

/* `multiply_add` adds products to sums. If RUN is not 0, those are partial, and are added up after so many words.
 * The newer instructions are spelled out, so that this file needs no compiler flag of its own. */
#if defined(__AVX512F__)
enum { TILE_VECTORS = 4, BLOCK = 192, RUN = 0, ZERO_BYTE = 0 };
INLINE ivec multiply_add(ivec x, ivec weights, ivec sums)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
    return sums;
}
#elif defined(__AVX2__)
/* Partial sums have 16 bits here, and `scale_of` keeps them in range. The weights are then coarser, and shorter blocks
 * make up for that. */
enum { TILE_VECTORS = 2, BLOCK = 128, RUN = 4, ZERO_BYTE = 0 };
INLINE ivec multiply_add(ivec x, ivec weights, ivec sums)
{
    sums = (ivec)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)x, (__m256i)weights));
    __asm__("" : "+x"(sums)); /* or the compiler reorders the additions, and runs out of registers */
    return sums;
}
#else
enum { TILE_VECTORS = 4, BLOCK = 192, RUN = 0, ZERO_BYTE = 128 }; /* a row's bytes are signed too */
INLINE ivec multiply_add(ivec x, ivec weights, ivec sums)
{
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(weights));
    return sums;
}
#endif

enum {
    TILE_ROWS = 6,
    CHUNK = 4 * LANES,
    BLOCK_WORDS = BLOCK / 4,
    MOST_BLOCKS = 1536 / BLOCK, /* are rounded at once, for MOST_ROWS rows */
    MOST_ROWS = 96,
    FEWEST_INPUTS = 32, /* a smaller weight gains nothing, and stays in float32 */
    FEWEST_OUTPUTS = 16,
};

typedef int32_t word __attribute__((may_alias));

static bool stays_float(int64_t inputs, int64_t outputs)
{
    return inputs < FEWEST_INPUTS || outputs < FEWEST_OUTPUTS;
}

static int64_t words_of(int64_t inputs)
{
    return (inputs + CHUNK - 1) / CHUNK * LANES;
}

/* LANES columns lie together. Each block of theirs has a vector of scales, one of the sums of its weights, and then its
 * words. This counts the vectors. */
static int64_t strip_length(int64_t inputs)
{
    return words_of(inputs) + 2 * ((inputs + BLOCK - 1) / BLOCK);
}

/* The nearest whole number lies in the low bits. */
INLINE ivec rounded_bits(vec x)
{
    return (ivec)(x + 0x1.8p23F);
}

INLINE ivec join_bytes(const ivec *parts)
{
    uvec low = ((uvec)parts[0] & 255) | ((uvec)parts[1] & 255) << 8;
    return (ivec)(low | ((uvec)parts[2] & 255) << 16 | (uvec)parts[3] << 24);
}

INLINE int64_t input_of(int64_t word_number, int64_t byte)
{
    return word_number / LANES * CHUNK + byte * LANES + word_number % LANES;
}

/* The size of one unit of each column's bytes. A partial sum of 16 bits takes two bytes from each word of a run. It
 * cannot overflow if their weights of either sign add up to at most 128, and rounding adds at most a half to each. */
static vec scale_of(const vec *weights, int64_t words)
{
    enum { RUN_WORDS = RUN ? RUN : 1, BYTES = RUN ? 2 : 1, LARGEST = RUN ? 128 - RUN : 127 };
    vec most = m_all(0);
    for (int64_t run = 0; run < words; run += RUN_WORDS) {
        for (int64_t byte = 0; byte < 4; byte += BYTES) {
            vec above = m_all(0), below = m_all(0);
            for (int64_t i = 0; i < (int64_t)RUN_WORDS * BYTES; i++) {
                vec weight = weights[input_of(run + i / BYTES, byte + i % BYTES)];
                above += at_least(weight, m_all(0));
                below += at_least(-weight, m_all(0));
            }
            most = at_least(most, at_least(above, below));
        }
    }
    return at_least(most / (float)LARGEST, m_all(1e-30F));
}

static void pack_block(float *to, const vec *weights, int64_t words)
{
    vec scale = scale_of(weights, words);
    vec inverse = 1 / scale;
    ivec total = {0};
    for (int64_t i = 0; i < words; i++) {
        ivec parts[4];
        for (int byte = 0; byte < 4; byte++) {
            parts[byte] = rounded_bits(weights[input_of(i, byte)] * inverse) - rounded_bits(m_all(0));
            total += parts[byte];
        }
        store(to + (2 + i) * LANES, (vec)join_bytes(parts));
    }
    store(to, scale);
    store(to + LANES, scale * __builtin_convertvector(total, vec));
}

void ISA(pl_pack_int8)(float *packed, const float *param, const pl_weight *w, int64_t first, int64_t end)
{
    if (stays_float(w->inputs, w->outputs)) {
        ISA(pl_pack)(packed, param, w, first, end);
        return;
    }
    for (int64_t column = first; column < end; column += LANES) {
        float *to = packed + column * strip_length(w->inputs);
        for (int64_t k = 0; k < w->inputs; k += BLOCK, to += (int64_t)(2 + BLOCK_WORDS) * LANES) {
            vec weights[BLOCK];
            pl_weight part = *w;
            part.offset += column * w->output_stride + k * w->input_stride;
            part.inputs = PL_MIN(BLOCK, w->inputs - k);
            part.outputs = PL_MIN(LANES, end - column);
            ISA(pl_pack)((float *)weights, param, &part, 0, part.outputs);
            memset(weights + part.inputs, 0, (size_t)(BLOCK - part.inputs) * sizeof(vec));
            pack_block(to, weights, words_of(part.inputs));
        }
    }
}

/* A block of TILE_ROWS rows. */
typedef struct {
    word words[TILE_ROWS][BLOCK_WORDS];
    float low[TILE_ROWS], step[TILE_ROWS];
} __attribute__((aligned(64))) rounded_block;

INLINE vec load_padded(const float *x, int64_t i, int64_t size)
{
    return i + LANES <= size ? load(x + i) : i < size ? load_part(x + i, size - i) : m_all(0);
}

/* A number that is not finite makes the step NaN, and so every output. */
INLINE void round_row(rounded_block *to, int row, const float *x, int64_t size)
{
    vec high = m_all(0), low = m_all(0), nan = m_all(0);
    for (int64_t i = 0; i < size; i += 2 * (int64_t)LANES) {
        vec a = load_padded(x, i, size), b = load_padded(x, i + LANES, size);
        high = at_least(high, at_least(a, b));
        low = at_most(low, at_most(a, b));
        nan = (vec)((ivec)nan | (ivec)((a - b) * 0));
    }
    low = -greatest(-low);
    vec step = at_least((greatest(m_if(nan == 0, high, m_all(__builtin_inff()))) - low) * (1 / 255.0F), m_all(1e-30F));
    vec inverse = 1 / step;
    for (int64_t i = 0; i < size; i += CHUNK) {
        ivec parts[4];
#pragma GCC unroll 4
        for (int64_t byte = 0; byte < 4; byte++)
            parts[byte] = rounded_bits((load_padded(x, i + byte * LANES, size) - low) * inverse) ^ ZERO_BYTE;
        store((float *)&to->words[row][i / 4], (vec)join_bytes(parts));
    }
    to->step[row] = step[0] + step[0] * 0;
    to->low[row] = low[0] + ZERO_BYTE * step[0];
}

typedef struct {
    const rounded_block *x;
    const float *strip;        /* at the first of these blocks */
    const float *const *start; /* or NULL, for zero */
    float *const *y;
    int64_t stride; /* to the next strip */
    int64_t words, column;
    int last_lanes;
} tile;

typedef ivec tile_sums[TILE_ROWS][TILE_VECTORS];

#define EACH_SUM(body)                                     \
    _Pragma("GCC unroll 6") for (int m = 0; m < rows; m++) \
        _Pragma("GCC unroll 4") for (int64_t v = 0; v < vectors; v++) body

INLINE void add_word(tile_sums sums, const word *x, const float *b, int64_t stride, const int rows, const int vectors,
                     const bool first)
{
    ivec weights[TILE_VECTORS];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++)
        weights[v] = (ivec)load(b + v * stride);
#pragma GCC unroll 6
    for (int64_t m = 0; m < rows; m++) {
        ivec four = x[m * BLOCK_WORDS] + (ivec){0};
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            sums[m][v] = multiply_add(four, weights[v], first ? (ivec){0} : sums[m][v]);
    }
}

INLINE void sum_block(tile_sums sums, const word *x, const float *b, int64_t stride, int64_t words, const int rows,
                      const int vectors)
{
    EACH_SUM(sums[m][v] = (ivec){0});
#if defined(__AVX2__) && !defined(__AVX512F__)
    volatile ivec(*kept)[TILE_VECTORS] = sums; /* in memory, as the registers are for the partial sums */
    for (const word *end = x + words; x < end; x += RUN, b += (int64_t)RUN * LANES) {
        tile_sums partial;
#pragma GCC unroll 4
        for (int64_t i = 0; i < RUN; i++)
            add_word(partial, x + i, b + i * LANES, stride, rows, vectors, !i);
        EACH_SUM(kept[m][v] += (ivec)_mm256_madd_epi16((__m256i)partial[m][v], _mm256_set1_epi16(1)));
    }
#else
    for (const word *end = x + words; x < end; x++, b += LANES)
        add_word(sums, x, b, stride, rows, vectors, false);
#endif
}

INLINE void multiply_tile(const tile *job, const int rows, const int vectors)
{
    const rounded_block *x = job->x;
    const float *b = job->strip;
    const float *const *start = job->start;
    const int64_t stride = job->stride, column = job->column;
    const int lanes = vectors == 1 ? job->last_lanes : LANES;
    for (int64_t left = job->words; left > 0; left -= BLOCK_WORDS, x++, b += (int64_t)(2 + BLOCK_WORDS) * LANES) {
        tile_sums sums;
        sum_block(sums, x->words[0], b + 2 * (int64_t)LANES, stride, PL_MIN(left, BLOCK_WORDS), rows, vectors);
        EACH_SUM({
            vec y = start ? load_part(start[m] + column + v * LANES, lanes) : m_all(0);
            y = m_fma(m_all(x->low[m]), load(b + v * stride + LANES), y);
            y = m_fma(__builtin_convertvector(sums[m][v], vec) * load(b + v * stride), m_all(x->step[m]), y);
            store_part(job->y[m] + column + v * LANES, y, lanes);
        });
        start = (const float *const *)job->y;
    }
}

/* A function for each shape, so that its sums are registers. */
#define SHAPE(rows)                             \
    static void wide_##rows(const tile *job)    \
    {                                           \
        multiply_tile(job, rows, TILE_VECTORS); \
    }                                           \
    static void narrow_##rows(const tile *job)  \
    {                                           \
        multiply_tile(job, rows, 1);            \
    }
#define NAMES(rows) {narrow_##rows, wide_##rows},
#define HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6)
HEIGHTS(SHAPE)

static void (*const shapes[][2])(const tile *) = {HEIGHTS(NAMES)};

static void multiply_part(const pl_product *p, int first_row, int rows, int64_t k, int64_t inputs)
{
    rounded_block x[MOST_ROWS / TILE_ROWS * MOST_BLOCKS];
    int64_t blocks = (inputs + BLOCK - 1) / BLOCK;
    for (int r = 0; r < rows; r++) {
        rounded_block *to = x + r / TILE_ROWS * blocks;
        const float *from = p->x[first_row + r] + k;
        for (int64_t i = 0; i + BLOCK <= inputs; i += BLOCK)
            round_row(to++, r % TILE_ROWS, from + i, BLOCK);
        if (inputs % BLOCK)
            round_row(to, r % TILE_ROWS, from + inputs / BLOCK * BLOCK, inputs % BLOCK);
    }
    const float *const *start = k ? (const float *const *)p->y : p->addend;
    tile job = {.stride = strip_length(p->inputs) * LANES, .words = words_of(inputs)};
    for (job.column = p->first; job.column < p->end;) {
        bool wide = p->end - job.column >= (int64_t)TILE_VECTORS * LANES;
        job.last_lanes = (int)PL_MIN(LANES, p->end - job.column);
        job.strip = p->packed + job.column / LANES * job.stride + strip_length(k) * LANES;
        for (int r = 0; r < rows; r += TILE_ROWS) {
            job.x = x + r / TILE_ROWS * blocks;
            job.y = p->y + first_row + r;
            job.start = start ? start + first_row + r : NULL;
            shapes[PL_MIN(TILE_ROWS, rows - r) - 1][wide](&job);
        }
        job.column += wide ? TILE_VECTORS * LANES : LANES;
    }
}

void ISA(pl_multiply_int8)(const pl_product *p)
{
    enum { SPAN = MOST_BLOCKS * BLOCK };
    if (stays_float(p->inputs, p->outputs)) {
        ISA(pl_multiply)(p);
        return;
    }
    for (int row = 0; row < p->rows; row += MOST_ROWS)
        for (int64_t k = 0; k < p->inputs; k += SPAN)
            multiply_part(p, row, PL_MIN(MOST_ROWS, p->rows - row), k, PL_MIN(SPAN, p->inputs - k));
}

#endif
