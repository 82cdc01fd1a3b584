#!/usr/bin/env bats
load common

# traces FILE LENGTH...: chains of these lengths, each link with an output that nothing waits for.
traces() {
    local file=$1
    shift
    cat >chain.pleat <<'END'
input jsonl
const H = 2
param w[H, H]
cell link(h: [H]) { return tanh(w @ h + 1) }
cell score(h: [H]) { return sum(h) }
def main(n) {
    h = [0 for _ in range(H)]
    for _ in range(n) {
        h = link(h)
        loss score(h)
    }
}
END
    printf '%s\n' "$@" | parse-to-trace -m chain.pleat -o "$file"
}

@test "plans hold each example's batch and each call's step" {
    traces t.h5 1 3 0 2 1
    schedule -b 2 t.h5 -o p.h5
    [[ $(dataset p.h5 ids) == '0 1 2 3 4' ]]
    [[ $(dataset p.h5 batch) == '0 0 1 1 2' ]]
    [[ $(dataset p.h5 batch_size) == '2 2 2 2 1' ]]
    # Links take a step for each level, and all of a batch's scores share its last step.
    [[ $(dataset p.h5 steps/values) == '0 3 0 3 1 3 2 3 0 2 1 2 0 1' ]]
}

@test "batches and steps do not depend on where frames end" {
    # shellcheck disable=SC2046
    traces t.h5 $(seq 300 700) # several frames, with steps that do not fit in a byte
    schedule -b 7 t.h5 -o p.h5
    in_h5 p.h5 'assert (f["batch"][:] == np.arange(401) // 7).all() and list(f["batch_size"][-3:]) == [7, 2, 2]'
    in_h5 p.h5 'assert list(f["steps/values"][-1400::2]) == list(range(700))'
    parse-to-trace t.h5 | schedule -b 5 | schedule -b 7 | schedule -o piped.h5
    cmp p.h5 piped.h5
}

@test "each policy takes the steps that its rule gives" {
    traces t.h5 1 3 2
    steps() { schedule --policy "$1" t.h5 | profile --json | jq .steps; }
    [[ $(steps none) == 12 && $(steps depth) == 6 && $(steps agenda) == 4 && $(steps default) == 4 ]]
}

@test "plans keep their batches, unless others are asked for" {
    traces t.h5 1 2 3 4 5
    schedule -b 2 t.h5 | schedule --policy depth -o p.h5
    [[ $(dataset p.h5 batch) == '0 0 1 1 2' ]]
    schedule -b 3 p.h5 -o p.h5
    [[ $(dataset p.h5 batch) == '0 0 0 1 1' ]]
    schedule p.h5 p.h5 -o twice.h5
    [[ $(dataset twice.h5 batch_size) == '3 3 3 2 2 3 3 3 2 2' ]]
    schedule p.h5 t.h5 -o mixed.h5
    [[ $(dataset mixed.h5 batch) == '0 0 0 0 0 0 0 0 0 0' ]]
}

@test "a budget of calls ends a batch, and a larger example stands alone" {
    traces t.h5 1 2 1 9 3 1 1 1
    schedule --max-calls 6 t.h5 -o p.h5
    [[ $(dataset p.h5 batch) == '0 0 1 2 3 4 4 4' ]]
    schedule --max-calls 6 -b 2 t.h5 -o p.h5
    [[ $(dataset p.h5 batch) == '0 0 1 2 3 4 4 5' ]]
}

@test "--by-length puts like sizes together" {
    traces t.h5 5 1 4 1 2 9
    schedule -b 2 --by-length t.h5 -o p.h5
    [[ $(dataset p.h5 ids) == '1 3 4 2 0 5' ]]
}

@test "a shuffle is a permutation that depends on the seed, and not on how the traces arrive" {
    traces t.h5 {1..30}
    schedule --shuffle --seed 1 t.h5 -o a.h5
    schedule -b 1 t.h5 | schedule --shuffle --seed 1 -o b.h5
    schedule --shuffle --seed 2 t.h5 -o c.h5
    [[ $(dataset a.h5 ids) == "$(dataset b.h5 ids)" && $(dataset a.h5 ids) != "$(dataset c.h5 ids)" ]]
    [[ $(dataset a.h5 ids | tr ' ' '\n' | sort -n) == "$(seq 0 29)" ]]
}

@test "a complete batch goes on while the input stays open" {
    traces t.h5 1
    mkfifo in out
    parse-to-trace -m chain.pleat <in | schedule -b 2 | inspect --json >out 3>&- &
    exec 4>in 5<out
    printf '1\n2\n3\n' >&4
    local line seen=0
    while ((seen < 2)) && read -r -t 20 line <&5; do
        [[ $line != *'"id"'* ]] || seen=$((seen + 1))
    done
    exec 4>&-
    cat <&5 >/dev/null
    wait $!
    ((seen == 2))
}

@test "no examples give no plans" {
    traces t.h5
    [[ $(schedule --shuffle t.h5 | schedule | profile --json | jq -c '[.examples, .steps]') == '[0,0]' ]]
}

@test "inputs from different models are refused" {
    traces t.h5 1
    echo 1 | parse-to-trace -m chain.pleat -D H=3 -o wider.h5
    assert_fails 1 'wider.h5' schedule t.h5 wider.h5 -o p.h5
    [[ ! -e p.h5 ]]
}

@test "traces and plans that were edited wrongly are refused" {
    traces t.h5 2 2
    schedule t.h5 -o p.h5
    edit() {
        cp p.h5 bad.h5
        in_h5 bad.h5 "$1"
    }
    edit "f['operands/values'][4] = 4"
    assert_fails 1 ':2: the trace is damaged' schedule bad.h5
    edit "f['batch_size'][0] = 3"
    assert_fails 1 'a batch lacks examples' schedule bad.h5
    edit "f['steps/values'][2] = 0"
    assert_fails 1 'the plan is damaged' profile bad.h5
}

@test "wrong calls" {
    assert_fails 2 "there is no policy 'best'" schedule --policy best
    assert_fails 2 'whole number from 1' schedule -b 0
}

@test "on every bundled model the default policy takes the fewest steps, and is near the bound for trees and chains" {
    "$PYTHON" -B "$ROOT/scripts/bench/bench.py" policies | tee table
    grep ': met |' table | cut -d' ' -f2 | sort >counted
    grep -l '^def main(' "$ROOT"/data/*.pleat | xargs basename -s .pleat |
        grep -v '^bert\|^early-exit$' | sort | diff - counted
}
