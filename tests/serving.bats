#!/usr/bin/env bats
# Requests that come one by one, bad examples, and numbers that are not finite.
load common

# A request is [x, fault]. Its answer is 2x, unless the fault is "def", "cell" or "label".
before_each() {
    cat >m.pleat <<'EOF'
input jsonl
vocab labels closed with "a", "b"
param w[1] = constant(2)
param table[2, 1] = zeros
cell twice(x: [1], at: [1]) { return sum(w * x + table[int(sum(at))]) }
def main(request) {
    y = twice([request[0]], [5 if request[1] == "cell" else 1])
    if float(y) > -1 and request[1] == "def" {
        y = request[7]
    }
    output y = y
    output label: labels = y * 0 + (9 if request[1] == "label" else 0)
    loss y
}
EOF
    echo '[1, ""]' | parse-to-trace -m m.pleat | checkpoint init -o m.h5
}

requests() {
    jq -nr --argjson n "$1" 'range($n) | ["", "", "def", "", "", "text", "cell", "", "label", "text", "text"][. % 11] as $fault
        | if $fault == "text" then "[\(.),]" else [., $fault] | tojson end'
}

serve() {
    parse-to-trace -c m.h5 --skip-bad 2>/dev/null | run-forward -c m.h5 --skip-bad "$@"
}

@test "every request gets one line, in order, and a bad one harms no other" {
    requests 330 >in
    serve --json -b 1 -j 1 <in >expected
    jq -se 'length == 330 and ([.[].id] == [range(330)]) and all(
        {"2": "out of range", "5": "JSON|input", "6": "the index 5", "8": "no entry", "9": ".", "10": "."}["\(.id % 11)"] as $cause
        | if $cause then keys == ["error", "id"] and (.error | test($cause)) else .outputs.y == [2 * .id] end)' expected
    serve --json -b 7 -j 3 <in | cmp - expected
    serve --json -b 300 -j 2 --wait 0 <in | cmp - expected
    parse-to-trace -c m.h5 --skip-bad <in | schedule -b 4 | run-forward -c m.h5 --skip-bad --json | cmp - expected
    serve -f text --outputs y <in 2>notes | cmp - <(jq -r '.outputs.y[0] // ""' expected)
    [[ $(grep -c '^run-forward: skipped standard input:' notes) == 90 ]]
    serve --summary <in | jq -e '.examples == 180' # which has no outputs to go wrong
    assert_fails 1 "standard input:" run-forward -c m.h5 --json <(parse-to-trace -c m.h5 --skip-bad <in)
}

@test "with --wait a batch runs before it is full, and a bad request is answered at once" {
    coproc { serve --json -b 64 -j 2 --wait 1; } 3>&-
    local pid=$COPROC_PID input=${COPROC[1]} id=0 answer
    while read -r request; do
        echo "$request" >&"$input"
        read -r -t 20 answer <&"${COPROC[0]}"
        [[ $answer == "{\"id\":$((id++)),"* ]]
    done < <(requests 13)
    exec {input}>&-
    wait "$pid"
    ((id == 13))
}

@test "a loss or a gradient that is not finite names its example, cell and line" {
    cat >roots.pleat <<'EOF'
input jsonl
param w[64] = constant(1)
cell root(x: [1]) {
    y = w * x
    return sum(sqrt(y))
}
def main(x) { for i in range(40) { loss root([x if i == 7 else i + 1]) } }
EOF
    for case in "-1:the loss is not finite:NaN, going forward" "0:the gradient of w is not finite:going backward"; do
        IFS=: read -r bad what how <<<"$case"
        jq -n --argjson bad "$bad" 'range(400) | if IN(250, 390) then $bad else 1 end' >xs.jsonl
        parse-to-trace -m roots.pleat xs.jsonl -o xs.h5
        checkpoint init xs.h5 -o start.h5
        for batch in 5 400; do
            run -1 train -q -c start.h5 -b $batch --no-shuffle --optimizer sgd --lr 1e-9 xs.h5 -o end.h5
            [[ $output == *"xs.jsonl:251: "*"$what: roots.pleat:"[45]*"in root: "*"$how"* ]]
        done
        train -q -c start.h5 -b 400 --skip-bad --optimizer sgd --lr 0.01 xs.h5 -o skipping.h5 2>notes
        [[ $(grep -c 'xs.jsonl:\(251\|391\): ' notes) == 2 ]]
        parse-to-trace -m roots.pleat --filter 'example == 1' xs.jsonl |
            train -q -c start.h5 -b 400 --optimizer sgd --lr 0.01 -o clean.h5
        checkpoint diff --tolerance 1e-6 skipping.h5 clean.h5
    done
}

@test "a short request that asks for more memory than there is harms no other" {
    export PLEAT_MEMORY_MB=300
    printf '%s\n' 'input graphs' 'def main(g) { output y = len(list(range(g.n))[1:]) }' >m.pleat
    printf '{"edge_index": [[], []], "num_nodes": %d, "n": %d}\n' 1 2 2000000000 2 1 100000000 1 3 >in
    head -1 in | parse-to-trace -m m.pleat | checkpoint init -o m.h5
    [[ $(serve --json <in | jq -sc 'map(.outputs.y[0] // (.error | test("memory")))') == '[1,true,true,2]' ]]
}

@test "bad requests pass through a join, and one shard answers for each" {
    requests 11 >in
    parse-to-trace -c m.h5 --skip-bad in -o traces.h5
    parse-to-trace traces.h5 | run-forward -c m.h5 --skip-bad --json | jq -se 'map(.id) == [range(11)]'
    for shard in 0 1; do
        parse-to-trace -c m.h5 --skip-bad --shard $shard/2 in | run-forward -c m.h5 --skip-bad --json
    done | jq -se 'map(.id) | sort == [range(11)]'
}
