# Defs that work on tensors, from the text of a model to its results. What defs do with plain values is in
# unit/trace_test.c. Weights are constants, so that every expected value is a matter of arithmetic.
load common

PRELUDE='input jsonl
vocab words
param embed[words, 2] = constant(1)
param w[2, 2] = constant(0.5)
param layers[3, 2, 2] = constant(2)
param h0[2] = constant(3)
cell same(x: [2]) { return x }
cell both(x: [2]) { return x + 1, 2 * x }
cell times(k: const, x: [2]) { return k * x }
cell product(m: [2, 2], x: [2]) { return m @ x }
cell number(word: words) { return one_hot(word, words) }'

# prepare BODY EXAMPLE...: writes a model whose main is BODY, and makes traces and a checkpoint.
prepare() {
    printf '%s\ndef main(e) {\n%s\n}\n' "$PRELUDE" "$1" >m.pleat
    printf '%s\n' "${@:2}" >data.jsonl
    parse-to-trace -m m.pleat data.jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

# expect FILTER JSON...: for each example, that part of its results is this JSON, to four decimals.
expect() {
    run-forward -c start.h5 --json traces.h5 |
        jq -c "$1"' | walk(if type == "number" and fabs < 1e6 then (. * 1e4 | round) / 1e4 + 0 else . end)' >actual
    printf '%s\n' "${@:2}" | jq -c . | diff - actual
}

@test "tensor arithmetic mixes tensors, weights, numbers and lists" {
    prepare 'x = same(e.x)
        output r = -x * e.n + w @ x - [1, 0]
        output r = layers[e.n] @ x / 2 + h0
        output r = product(transpose(w), e.x) + same(h0)
        output r = times(e.n, x) ** 2
        output r = (x > 1 and x < 5) + (not x)
        output r = concat([x[1:], x[:1]])
        output r = [x[-1], x[e.n - 2]]
        output r = same([sum(x), 7]) + zeros(2)' '{"x": [1, 3], "n": 2}' '{"x": [0, 5], "n": 1}'
    expect .outputs.r '[[-1,-4],[7,7],[5,5],[4,36],[0,1],[3,1],[3,1],[4,7]]' \
        '[[1.5,-2.5],[8,8],[5.5,5.5],[0,25],[1,0],[5,0],[5,5],[5,7]]'
}

@test "a tensor unpacks, loops and has a length along its first axis" {
    prepare 'm = stack([same(row) for row in e.rows])
        a, b = both(m[0])
        p, q = b
        first, second = split(a, 2)
        output r = [len(m), p, q, second[0]] + [sum(row) for row in m]' '{"rows": [[1, 2], [3, 4]]}'
    expect .outputs.r '[[2,2,4,3,3,7]]'
}

@test "a tensor has a transpose and a shape" {
    prepare 'm = stack([same(row) for row in e.rows])
        output r = (m + 1).T @ ones(m.shape[0])
        output r = [m.T.shape[0], layers.shape[0], embed.shape[0], len(sum(m).shape)]' '{"rows": [[1, 2], [3, 4], [5, 6]]}'
    expect .outputs.r '[[12,15],[2,3,1,0]]'
}

@test "sum, mean, max and min over a list take any number of items" {
    prepare 'xs = [same(x) for x in e]
        for y in [sum(xs), mean(xs), max(xs), min(xs), sum(xs + [[10, 20]]), sum([sum(xs), h0])] {
            output r = same(y)
        }
        output r = same(sigmoid(mean(xs) * 0))
        output r = mean([exp(sum(xs) * 0), h0])
        loss sum([sum(x) for x in xs]) + 1' '[[1, -4], [3, -2]]' '[]' '[[5, 6]]'
    expect '[.loss, .outputs.r]' '[-1,[[4,-6],[2,-3],[3,-2],[1,-4],[14,14],[7,-3],[0.5,0.5],[2,2]]]' \
        '[1,[[0,0],[0,0],[0,0],[0,0],[10,20],[3,3],[0.5,0.5],[2,2]]]' \
        '[12,[[5,6],[5,6],[5,6],[5,6],[15,26],[8,9],[0.5,0.5],[2,2]]]'
}

@test "softmax over a list weighs its items, and top picks the best in order" {
    prepare 'xs = [same(x) for x in e]
        scores = [log(x[0]) for x in xs]
        output mix = same(sum([p * x for p, x in zip(softmax(scores), xs)]))
        output best = concat([same(x) for x in top(3, scores, xs)])' \
        '[[1, 10], [3, 20], [1, 30], [5, 40]]' '[[2, 7]]' '[]'
    expect '.outputs | [.mix[], .best[]]' '[[3.6,30],[5,40,3,20,1,10]]' '[[2,7],[2,7,0,0,0,0]]' '[[0,0],[0,0,0,0,0,0]]'
}

@test "plain outputs keep their kind" {
    prepare 'output flag = e.id > 1
        output text = "é\"" + e.name
        output id = e.id
        output small = 3
        output grid = [[1, 2], [3, 4.5]]
        output mixed = [1, "a", null, {k: [true]}]
        output word: words = e.name
        metric long = len(e.name) > 1' '{"id": 16777217, "name": "xy"}'
    expect '.outputs | [.flag, .text, .id, .small, .grid, .mixed, .word | .[0]]' \
        '[true,"é\"xy",16777217,3,[[1,2],[3,4.5]],[1,"a",null,{"k":[true]}],"xy"]'
}

@test "strings, entries and computed indices all name a vocabulary's rows" {
    prepare 'collect(words, ["late"])
        k = argmax(number(e[0]))
        for word in [k, words["end"], int(k), "late", e[0] + "?"] {
            output seen: words = argmax(number(word))
        }
        output r = [sum(embed[e[0]]), k == e[0], k == words["end"], words]' '["a"]'
    expect '.outputs | [.seen, .r]' '[["a","end","a","late","a?"],[[2,1,0,5]]]'
}

@test "top of computed indices gives an index" {
    prepare 'best = top(1, [1, 2], [argmax(number(word)) for word in e])[0]
        output seen: words = argmax(number(best))' '["a", "b"]'
    expect .outputs.seen '["b"]'
}

@test "one draw is shared by all its uses" {
    prepare 'u = noise(2)
        output r = u - same(u)
        output r = noise(2) != noise(2)' '0'
    expect .outputs.r '[[0,0],[1,1]]'
}

@test "examples pause at their own places, and resume with their own values" {
    prepare 'x = same(e)
        rounds = 0
        while sum(x) < 20 and not x[0] < 0 {
            _, x = both(x)
            rounds += 1
        }
        output r = str([rounds, float(x[1]), ["left", "right"][argmax(x)], len(range(x[1]))])' \
        '[1, 2]' '[30, 1]' '[-1, 0]' '[0, 1]'
    expect '.outputs.r[0] | fromjson' '[3,16,"right",16]' '[0,1,"left",1]' '[0,0,"right",0]' '[5,32,"right",32]'
}

@test "gradients cross a pause" {
    # The loss is k * sum(w @ x) with k = 2 read from a tensor, so each row of its gradient is 2 x.
    prepare 'h = w @ e
        loss int(h[0]) * sum(h)' '[1, 3]'
    run-backward -c start.h5 traces.h5 -o gradients.h5
    dataset gradients.h5 grads/w >gradient
    assert_close 1e-6 gradient 2 6 2 6
}

@test "truncate keeps the values that it is given, and no others" {
    prepare 'state = [same(e), h0]
        for i in range(3) {
            state, n = truncate([state[0] + state[1], state[1]], i)
            output r = state[0] + n
            loss state[0][0]
        }' '[1, 2]' '[0, 0]'
    expect '[.loss, .outputs.r]' '[21,[[4,5],[8,9],[12,13]]]' '[18,[[3,3],[7,7],[11,11]]]'

    prepare 'x = same(e)
        truncate()
        loss sum(x)' '[1, 2]'
    assert_fails 1 'data.jsonl:1: m.pleat:15:14: this uses a tensor from before the last truncate' \
        run-forward -c start.h5 --json traces.h5
}

@test "a tree 100,000 deep is walked by recursion" {
    printf '%s\n' 'input brackets' 'param one[1] = constant(1)' \
        'def height(node) { return one + max([height(child) for child in node.children]) }' \
        'def main(tree) { output height = height(tree) }' >m.pleat
    "$PYTHON" -c 'print("( " * 100000 + "a" + " b )" * 100000)' >data.txt
    parse-to-trace -m m.pleat data.txt -o traces.h5
    checkpoint init traces.h5 -o start.h5
    expect .outputs.height '[[100001]]'
}

@test "an error names the example's line and shows the model's" {
    prepare 'loss e.cost' '{"cost": 1}'
    echo '{"price": 1, "name": "a"}' >>data.jsonl
    assert_fails 1 "the record has no field 'cost'; its fields are price, name" parse-to-trace -m m.pleat data.jsonl
    assert_fails 1 'data.jsonl:2: m.pleat:13:' parse-to-trace -m m.pleat data.jsonl
    assert_fails 1 'loss e.cost' parse-to-trace -m m.pleat data.jsonl
}

@test "a loop that never ends meets a limit" {
    prepare 'while e { }' 'false'
    echo true >>data.jsonl
    assert_fails 1 "data.jsonl:2: m.pleat:13:1: 'while' has gone round 10000000 times" \
        parse-to-trace -m m.pleat data.jsonl
}
