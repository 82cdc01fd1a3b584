#!/usr/bin/env bats
# Tensors whose sizes differ from example to example, as defs see them. Expected values are a matter of arithmetic.
load common

PRELUDE='input jsonl
vocab words
param embed[words, 2] = constant(1)
param position[6, 2] = constant(0.5)
param w[2] = constant(2)
cell twice(x: [2]) { return w * x }
cell scale[n](x: [n, 2]) { return w * x }
cell both[n](a: [n, 2], b: [n, 2]) { return sum(a * b) + n }
cell gather[n, e](x: [n, 2], rows: int[e]) { return x[rows] }
cell total(n: const, x: [2]) { return sum([x for _ in range(n)]) }
cell look[n](forms: words[n]) { return embed[forms], forms }'

# prepare BODY EXAMPLE...
prepare() {
    printf '%s\ndef main(e) {\n%s\n}\n' "$PRELUDE" "$1" >m.pleat
    printf '%s\n' "${@:2}" >data.jsonl
    parse-to-trace -m m.pleat data.jsonl -o traces.h5 &&
        checkpoint init traces.h5 -o start.h5
}

# expect FILTER JSON...: for each example, that part of its outputs.
expect() {
    schedule traces.h5 | run-forward -c start.h5 --json | jq -c ".outputs | $1" >actual
    printf '%s\n' "${@:2}" | jq -c . | diff - actual
}

steps() {
    inspect --batch 0 --json traces.h5 | wc -l
}

@test "a free argument takes a tensor, a list of tensors, or lists of numbers, of any length" {
    prepare 'hs = [twice(x) for x in e]
        output r = [both(e, e), both(hs, e), both(scale(e), hs), both(stack(hs), sum([]))]' \
        '[[1, 2], [3, 4]]' '[[1, 0]]' '[]'
    expect '.r[0]' '[32,62,122,2]' '[2,3,5,1]' '[0,0,0,0]'
    assert_fails 1 'data.jsonl:1: ' prepare 'loss both(e, e[1:])' '[[1, 2], [3, 4]]'
    assert_fails 1 "'b' of both has 0 rows, but the others say 1" prepare 'loss both(e, [])' '[[1, 2]]'
}

@test "a tensor is the list of its rows" {
    prepare 'x = scale(e.x)
        output rows = [sum(twice(row)) for row in x] + [len(x)]
        output picked = [x[i][0] for i in range(len(x))] + [x[-1, 1], x[e.a, 0]]
        output cut = sum(x[e.a:e.b], 0) + sum(x[:e.b, 0]) + sum(x[::2]) + sum(x[1:9])
        output whole = [int(k) for k in argmax(x, -1)]
        output joined = concat([x[:k] for k in range(3)])' \
        '{"x": [[1, 2], [4, 3], [5, 6], [0, 1], [2, 1]], "a": 1, "b": 3}' '{"x": [[7, 1]], "a": 0, "b": 0}'
    expect '[.rows, .picked, .cut, .whole, .joined] | map(.[0])' \
        '[[12,28,44,4,12,5],[2,8,10,0,4,2,8],[116,116],[1,0,1,1,0],[[2,4],[2,4],[8,6]]]' \
        '[[32,1],[14,2,14],[16,16],[0],[[14,2],[14,2]]]'
}

@test "a def's expressions batch across lengths" {
    local body='x = scale(e); n = len(x); hs = [twice(row) for row in x]
        y = tanh(x + position[:n] + zeros(n, 2)) * ones(n, 1) / n
        loss sum(mean(stack(hs)[n - 2:n], 0)) + sum(softmax(y @ x.T) @ stack(hs)) + sum(y[range(n - 1)])
        loss sum(segment_sum(x, [0] * n, n)) + sum(reshape(x, n, 1, 2)) + sum(e @ w)'
    prepare "$body" '[[1, 2], [3, 4], [5, 6]]'
    local alone
    alone=$(steps)
    prepare "$body" '[[1, 2], [3, 4], [5, 6]]' '[[1, 0], [0, 1], [1, 1], [0, 0]]' '[[1, 1], [2, 0], [0, 1], [1, 2], [3, 1]]'
    [[ $(steps) == "$alone" ]]
    run-backward -c start.h5 --check --input-grads traces.h5 -o gradients.h5
}

@test "where an expression cannot be had for all lengths, it means what NumPy means" {
    prepare 'x = scale(e); output r = reshape(x, -1); output s = x + x[:1] * scale([[1, 1]]) + sum(x[:4], 0)' \
        '[[1, 2], [3, 4]]' '[[5, 6]]'
    expect '[.r[0], .s[0]]' '[[2,4,6,8],[[14,24],[18,28]]]' '[[10,12],[[40,48]]]'
    assert_fails 1 'index 2 is out of range' prepare 'output r = scale(e)[2]' '[[1, 2]]'
}

@test "an index list is stored once, as integers, and sizes count rows" {
    prepare 'x = scale(e.x); for i in range(3) { output r = gather(x, e.rows) }' \
        '{"x": [[1, 2], [3, 4]], "rows": [1, 1, 0, 1]}'
    expect '.r[2]' '[[6,8],[6,8],[2,4],[6,8]]'
    [[ $(dataset traces.h5 indices/values) == '1 1 0 1' && $(dataset traces.h5 rows/values) == 14 ]]
    assert_fails 1 'takes whole numbers' prepare 'output r = gather(e, [0.5])' '[[1, 2]]'
    prepare 'x = scale(e); output r = gather(x, [argmax(x[0]), 0]); output r = x[[i - 1 for i in range(2)]]' '[[1, 2], [3, 4]]'
    expect .r '[[[6,8],[2,4]],[[6,8],[2,4]]]'
}

@test "lists of strings are entries, which vocabularies count and tapes keep" {
    prepare 'x, forms = look(e); for form in forms { output form: words = form }; loss sum(x) + sum(embed[e])' \
        '["b", "a", "a"]' '[]'
    [[ $(dataset start.h5 vocab/words) == '"<unk>" "a" "b"' ]]
    expect .form '["b","a","a"]' '[]'
    run-forward -c start.h5 --tape traces.h5 >tape
    inspect --example 0 tape | grep -F 'look(words[["b", "a", "a"]])'
    run-backward -c start.h5 tape -o gradients.h5
    assert_close 0 <(dataset gradients.h5 grads/embed) 4 4 2 2
}

@test "an empty list of a cell's results has their shape" {
    prepare 'hs = [twice(x) for x in e]; m = mean(hs)
        output r = [sum((m - 1) ** 2), len(concat(m, w)), stack(hs).shape[1], len(top(1, [], hs)[0])]' '[]'
    expect '.r[0]' '[2,4,2,2]'
}

@test "every function of a list works across the list" {
    prepare 'hs = [log(twice(x)) for x in e]
        output r = [exp(log_softmax(hs)), stack(softmax(hs)), [exp(logsumexp(hs)), argmax(hs) + 2 * argmin(hs)]]' \
        '[[1, 3], [3, 1]]'
    run-forward -c start.h5 --json traces.h5 | jq '.outputs.r | flatten[]' >actual
    assert_close 1e-5 actual 0.25 0.75 0.75 0.25 0.25 0.75 0.75 0.25 8 8 1 2
    prepare 'hs = [twice(x) for x in e]; output r = stack(topk(hs, 1)[0]) + topk(hs, k=1)[0][0]' '[[1, 5], [3, 2], [0, 4]]'
    expect '.r[0]' '[[12,20]]'
}

@test "lists and sizes that were edited wrongly are refused" {
    prepare 'x = scale(e.x); loss sum(gather(x, e.rows)) + both(x, [twice(row) for row in x]) + sum(look(e.words)[0])' \
        '{"x": [[1, 2], [3, 4]], "rows": [1, 1, 0], "words": ["a"]}'
    while IFS='|' read -r edit message; do
        cp traces.h5 bad.h5
        in_h5 bad.h5 "$edit"
        assert_fails 1 "$message" run-forward -c start.h5 bad.h5
    done <<'END'
f['indices/values'][0] = 2|data.jsonl:1:
f['indices/values'][3] = 1000|not among its strings
f['literals/values'][1, 1] = 2|index list is out of range
t = bytes(f['text/values'][:]).replace(b'indices 3', b'indices 9'); f['text/values'][:] = list(t)|out of range
END
}

@test "a const argument that is a length, or only a number, splits no batch" {
    PRELUDE+='
cell scaled(by: const, x: [2]) { return by * x }
cell attend(n: const, by: const, x: [n, 2]) { return scaled(by, softmax(x @ w) @ x / n) }
cell unrolled(n: const, x: [n, 2]) { return sum([row for row in x]) }'
    prepare 'hs = [twice(x) for x in e]; output r = attend(len(hs), len(hs) * 3, stack(hs))' '[[1, 1]]' '[[1, 2], [2, 1]]'
    expect '.r[0]' '[6,6]' '[9,9]'
    [[ $(steps) == 3 ]]
    prepare 'output r = unrolled(len(e), [twice(x) for x in e])' '[[1, 1]]' '[[1, 2], [2, 1]]'
    expect '.r[0]' '[2,2]' '[6,6]'
}

@test "one place may call a cell with more kinds of arguments than it has caches for" {
    prepare 'output r = [total(n, twice(e))[0] for n in range(1, 21) + range(20, 0, -1)]' '[1, 1]' '[2, 1]'
    expect '.r[0] | [add, .[16], .[22]]' '[840,34,36]' '[1680,68,72]'
}

@test "a const argument means the same, whether the def writes it or computes it" {
    cat >m.pleat <<'END'
cell f(k: const, p: const, x: [2, 2]) {
    axis = k
    return concat(max(x, axis), min(x, k, true)[:, 0], [x[0, 0]] * (k + 1), [int(p * 100)])
}
cell g(k: const, x: [2]) { return concat([x[0]] * k) }
def main(e) { output r = concat(f(e[0], e[1], [[1, 5], [4, 2]]), g(e[0] + 1, [7, 8])) }
END
    echo '[1, 0.29]' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    expect '.r[0]' '[5,4,1,2,1,1,28,7,7]'

    cat >m.pleat <<'END'
cell last(k: const, x: [2]) { place = k; return x[place] }
cell capped(k: const, x: [2]) { return min(argmax(x), k + 1) }
cell percent(p: const) { hundredfold = p * 100; return float(int(hundredfold)) }
cell above(p: const) { return float(p * 3 > 0.3) }
def main(e) { x = zeros(2) + [2, 4]; output r = [last(e[0], x), x[capped(e[0], x)], percent(e[1]), above(e[2])] }
END
    echo '[-1, 0.29, 0.1]' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    expect .r '[[4,2,28,1]]'
}

@test "named arguments keep a list's axis; a tensor can be sorted; round and var are Python's" {
    prepare 'hs = [twice(x) for x in e]
        output r = [sum(hs, keepdims=false), max(hs, keepdims=true)[0], argmax(x=hs), sorted(hs[1])]
        output r = [[round(2.675, 2) == 2.67, round(1250, -2)], [var(hs[0], ddof=1), var(hs[0], ddof=2)]]' '[[1, 5], [3, 2]]'
    expect .r '[[[8,14],[6,10],[1,0],[4,6]],[[1,1200],[32,null]]]'
    assert_fails 1 'a list of booleans cannot select rows' prepare 'output r = twice(e)[[x > 1 for x in e]]' '[1, 2]'
    assert_fails 1 'write VOCAB[string]' prepare 'output r = words["a"] == "a"' 1
}

@test "slices stop at the ends of a free axis, and may be empty" {
    prepare 'x = scale(e); n = len(x)
        output r = [sum(x[1:] - x[:-1]), sum(x[-3:]), sum(x.T[:, 1:5]), sum(x + position[1:n + 1]), len(reshape(x, -1))]' '[[1, 2], [4, 4]]' '[]'
    expect '.r[0]' '[10,22,16,24,4]' '[0,0,0,0,0]'
}

@test "an ellipsis, several axes, and int of a vector are NumPy's" {
    cat >m.pleat <<'END'
cell f[n](x: [n, 2, 2]) { return concat(x[..., 1][0], x[0, ..., None][:, 0, 0], sum(x, (0, 2)), [max(x, (1, 0))[0]]) }
def main(e) {
    x = zeros(1) + e
    output r = concat(f(x), x[..., 0, :1][1], x[1, ...][0], mean(x, axis=(0, -1), keepdims=true)[0, :, 0])
    output r = x[:, 0, 0][int(x[0, 0] - 0.5)]
}
END
    echo '[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    expect .r '[[2,4,1,3,14,22,7,5,5,6,3.5,5.5],[1,5]]'
}

@test "paired indices and loops over columns take memory in proportion to what they pick" {
    cat >m.pleat <<'END'
param w[] = ones
cell table[n](a: [n]) { return w * (a[:, None] - 2 * a[None]) }
cell pairs[n, e](x: [n, n], s: int[e], t: int[e]) { return sum(x[s, t]) }
def main(e) {
    x = table(range(e.n))
    loss pairs(x, [i % e.n for i in range(e.pairs)], [e.t] * e.pairs) + sum([x[1:, j][0] for j in range(e.n)])
    z = stack([x, x])
    loss sum([x.T[j][2] - z[1][2][j] + z[j % 2, 3, j] - z[0, j][0] * 0 - sum(x[[j], 3]) for j in range(e.n)])
}
END
    echo '{"n": 1000, "pairs": 300000, "t": 7}' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    PLEAT_MEMORY_MB=1000 run-backward -c start.h5 traces.h5 -o gradients.h5
    assert_close 1e-6 <(dataset gradients.h5 grads/w) $((300 * 499500 - 300000 * 14 + 1000 - 999000 + 9000 - 3 * 499500))
    echo '{"n": 4, "pairs": 1, "t": 4}' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    assert_fails 1 'one of these paired indices is out of range' run-forward -c start.h5 --summary traces.h5
}

@test "a list in a branch is no index for the calls that take the other" {
    cat >m.pleat <<'END'
cell f[n, e](x: [n], s: int[e]) { return sum(x[s] if max(s) < n else zeros(e)) }
def main(e) { output r = f(e[0], e[1]) }
END
    printf '%s\n' '[[1, 2], [0, 5]]' '[[1, 2, 4], [2, 2, 0]]' | parse-to-trace -m m.pleat -f jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
    expect '.r[0]' 0 9
}

@test "what works across a list gives a list, and long whole numbers are exact" {
    prepare 'hs = [twice(x) for x in e]
        output r = [sum(cumsum(hs)), sum(topk(hs, 2)[0]), argmax(log_softmax(hs))]' '[[1, 5], [2, 3], [0, 9]]'
    expect '.r[0]' '[[14,60],[6,28],[1,2]]'
    prepare 'output r = [(e[0] * 1103515245 + 12345) % 2147483648, e[2] - e[1], 3 ** 39 % 7, e[2] // 7 % 10, (0 - e[1]) % 9]' \
        '[123456789, 1700000000000000001, 1700000000000000101]'
    expect '.r[0]' "[$(((123456789 * 1103515245 + 12345) % 2147483648)),100,$((3 ** 39 % 7)),$((1700000000000000101 / 7 % 10)),0]"
    prepare 'output r = [-e + e, abs(-e) - e, round(e) - 1700000000000000000, len(str(e - 1))]' 1700000000000000001
    expect '.r[0]' '[0,0,1,19]'
    assert_fails 1 'is past 2^64' prepare 'output r = 3 ** 50 % e' 7
}

@test "a slice of a parameter has a dense gradient, whatever its length" {
    printf '%s\n' 'input jsonl' 'param W[3, 1] = ones' 'def main(n) { loss sum(W[:n]) }' >m.pleat
    printf '%s\n' 1 2 | parse-to-trace -m m.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    run-backward -c start.h5 traces.h5 -o gradients.h5
    assert_close 0 <(dataset gradients.h5 grads/W) 2 1 0
}

@test "a cell that calls itself is refused, also when a def computes its const argument" {
    printf '%s\n' 'cell down(n: const, x: [2]) { if n == 0 { return x }; return down(n - 1, x) }' \
        'def main(e) { output y = down(len(e), zeros(2)) }' >m.pleat
    echo '[1, 2]' >data.jsonl
    assert_fails 1 'the cell down calls itself' parse-to-trace -m m.pleat -f jsonl data.jsonl -o traces.h5
}
