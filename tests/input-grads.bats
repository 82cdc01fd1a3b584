#!/usr/bin/env bats
# Input gradients flow back through the plain arithmetic of defs.
load common

# prepare BODY: a model with that main, and its traces and checkpoint for examples.jsonl.
prepare() {
    printf 'input jsonl\nparam w[] = constant(3)\nparam v[2] = constant(1)\ncell f(h: [2]) { return sum(v * h) }
        def main(e) { %s }\n' "$1" >m.pleat
    parse-to-trace -m m.pleat examples.jsonl -o traces.h5
    checkpoint init traces.h5 -o start.h5
}

@test "every operator and function has the gradient that it has on tensors" {
    local forms=('a + b' 'a - b' '2 - a' 'a * b * a' 'a / b' '-a' 'a ** b' 'exp(a) - log(b)' 'sqrt(a) * abs(-b)'
        'sigmoid(a) * tanh(b) + softplus(a)' 'relu(a - 1) + sin(a) * cos(b)' 'floor(a) * b' 'clip(a, 1, b)'
        'maximum(a, b) - 2 * minimum(a, b)' 'where(a > 1, a * a, b)' 'sum([a, b, a]) * mean([a, 2, b])'
        'max([a * 2, b]) + min(a, b)' '(a < b) * a' 'sum([]) * a + b')
    local i body='' plain
    for i in "${!forms[@]}"; do body+="a = AS(e.a[$i]); b = AS(e.b[$i]); loss w * (${forms[i]}); "; done
    printf '%s\n' '0.5 1.5' '1.25 2' '2.5 1.75' |
        jq -Rc "split(\" \") | map(tonumber) | {a: [.[0] + range(${#forms[@]}) * 0], b: [.[1] + range(${#forms[@]}) * 0]}" \
            >examples.jsonl
    prepare "${body//AS/float}"
    run-backward -c start.h5 --input-grads traces.h5 -o plain.h5
    prepare "${body//AS/w / 3 * }"
    run-backward -c start.h5 --input-grads traces.h5 -o tensors.h5
    for plain in a b; do
        assert_close 1e-5 <(dataset plain.h5 "input_grads/$plain") "$(dataset tensors.h5 "input_grads/$plain")"
    done
}

@test "they reach lists, blanks, keyword arguments, and numbers from before a pause or a truncation, also through a tape" {
    printf '%s\n' '{"x": [1, 2], "s": 4}' '{"x": [0, 7], "s": 5}' >examples.jsonl
    while IFS='|' read -r x s body; do
        prepare "$body"
        run-backward -c start.h5 --input-grads traces.h5 -o direct.h5
        schedule -b 1 traces.h5 | run-forward -c start.h5 --tape | run-backward -c start.h5 --input-grads -o taped.h5
        for file in direct.h5 taped.h5; do
            assert_close 1e-6 <(dataset "$file" input_grads/x) "$x"
            assert_close 1e-6 <(dataset "$file" input_grads/s) "$s"
        done
    done <<'END'
0.25 0.25 0.2 0.2|-0.1875 -0.28|loss f([x / e.s for x in e.x])
2 0 2 0|2 2|loss f(sum([]) + e.x[0]) + f(sum([]) + e.s)
1 1 1 1|2 2|loss sum(layer_norm(v, bias=e.x)) + sum(clip(v, min=e.s))
0 3 0 3|0 -3|loss w * (e.x[1] % e.s) + w * (e.x[0] // 1 + int(e.s))
24 0 30 0|6 0|y = e.x[0] * e.s; loss w * y; if w > 0 { h = truncate(w * 1) }; loss w * y
END
}

@test "arithmetic too long to follow is refused, but only where its gradient is wanted" {
    echo '{"x": 1, "y": 2}' >examples.jsonl
    prepare 't = 0; for i in range(10 ** 6) { t += e.x * e.y }; output t = t; loss w * e.y'
    run-backward -c start.h5 --input-grads traces.h5 -o gradients.h5
    assert_close 0 <(dataset gradients.h5 input_grads/y) 3
    prepare 't = 0; for i in range(10 ** 6) { t += e.x * e.y }; loss w * t'
    run-backward -c start.h5 traces.h5 -o gradients.h5
    assert_close 0 <(dataset gradients.h5 grads/w) 2000000
    assert_fails 1 'examples.jsonl:1: --input-grads cannot follow' run-backward -c start.h5 --input-grads traces.h5
}

@test "slopes that were edited wrongly are refused" {
    echo '{"x": 1, "y": 2}' >examples.jsonl
    prepare 'loss w * (e.x * e.y)'
    for row in '2, 1, 1' '5, 1, 1' '3, 0, 1' '3, 3, 1' '3, 1, 0' '3, 1, 2**31 - 1'; do
        cp traces.h5 bad.h5
        in_h5 bad.h5 "f['derived/values'][1] = $row"
        assert_fails 1 'derived numbers are malformed' run-backward -c start.h5 --input-grads bad.h5
    done
}

@test "a loss or an output of plain arithmetic alone has its gradient, and --check agrees" {
    echo '{"h": 3, "x": [1, 2]}' >examples.jsonl
    prepare 'loss w * e.h; loss e.h * e.h; loss e.x[1]; output y = [e.h * 5, e.x[0]]'
    run-backward -c start.h5 --input-grads --check traces.h5 -o own.h5
    assert_close 0 <(dataset own.h5 input_grads/h; dataset own.h5 input_grads/x) 9 0 1
    in_h5 up.h5 "f['outputs/y/values'] = np.float32([[2, 7]]); f['outputs/y/offsets'] = [0, 1]"
    run-backward -c start.h5 --input-grads --check --upstream up.h5 --no-loss traces.h5 -o theirs.h5
    assert_close 0 <(dataset theirs.h5 input_grads/h; dataset theirs.h5 input_grads/x) 10 7 0
}

@test "a const argument that is only a factor has its gradient, and one that is a size still works" {
    printf '%s\n' 'input jsonl' 'param w[] = constant(3)' 'cell times(k: const) { return k * k * w }' \
        'cell many(k: const) { return sum(w * ones(k)) }' 'def main(e) { loss times(e.a) + many(e.n) }' >m.pleat
    printf '%s\n' '{"a": 2, "n": 1}' '{"a": 0.5, "n": 4}' | parse-to-trace -m m.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    run-backward -c start.h5 --input-grads --check traces.h5 -o gradients.h5
    assert_close 0 <(dataset gradients.h5 input_grads/a && dataset gradients.h5 grads/w) 12 3 9.25
}
