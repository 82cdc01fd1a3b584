#!/usr/bin/env bats
load common

# Chains over the words "a b", "a b c d" and "x", with a loss at the end of each.
chains() {
    cat >"${1:-chain.pleat}" <<'END'
input text
vocab words
param embed[words, 4] = normal(1)
param w[4, 4]
cell look(word: words) { return embed[word] }
cell link(h: [4], x: [4]) { return tanh(w @ h + x) }
def main(line) {
    h = [0, 0, 0, 0]
    for word in line.tokens { h = link(h, look(word)) }
    loss sum(h)
}
END
    printf '%s\n' 'a b' 'a b c d' x | parse-to-trace -m "${1:-chain.pleat}" -o t.h5
    checkpoint init t.h5 -o c.h5
}

# Halves 1, 4 and 8 until they are under 1, reading the value each time.
halvings() {
    cat >halve.pleat <<'END'
input jsonl
param rate[] = constant(0.5)
cell halve(x: []) {
    if x > 3 { return x * rate }
    return x / 2
}
def main(x) {
    x = halve(x)
    while float(x) >= 1 { x = halve(x) }
    loss x
}
END
    printf '%s\n' 1 4 8 | parse-to-trace -m halve.pleat -o t.h5
    checkpoint init t.h5 -o c.h5
}

# is FILTER EXPECTED: what jq makes of p.json.
is() {
    local found
    found=$(jq -c "$1" p.json)
    [[ $found == "$2" ]] || { echo "$1 is $found, not $2" && false; }
}

@test "counts from plans alone" {
    chains
    schedule t.h5 | profile --json >p.json
    is '[.examples, .batches, .calls, .steps, .steps_lower_bound]' '[3,1,17,6,6]'
    is '[.cells[] | [.calls, .steps, .steps_lower_bound]]' '[[7,1,1],[7,4,4],[3,1,1]]'
    is '[.critical_path, .longest_path.id, [.cells[].critical_path]]' '[6,1,[1,4,1]]'
    # Two words are looked up twice. The links start from lists of numbers, which are never compared.
    is '[.cells[].merged_calls]' '[2,0,0]'
    is '[.cells[].padded_calls]' '[12,12,3]'
}

@test "the bound is summed over the batches, whatever the policy" {
    chains
    schedule -b 2 --policy none t.h5 -o plans.h5
    profile --json plans.h5 >p.json
    is '[.policy, .batches, .steps, .steps_lower_bound]' '["none",2,17,9]'
    profile --json --policy default plans.h5 >p.json
    is '[.policy, .batches, .steps]' '["default",2,9]'
}

@test "the sweep counts each size's steps, and the advice follows from it" {
    chains
    profile --json --sweep -b 1 t.h5 >p.json
    is '[.sweep[] | select(.policy == "default") | [.batch, (.steps_per_example * 3 | round)]]' '[[1,13],[3,6]]'
    is '[.sweep[].policy] | unique' '["agenda","default","depth","none"]'
    profile -b 1 t.h5 | tail -n 1 | grep 'larger batch, -b 3: .* 54% fewer steps'
    schedule --policy none t.h5 | profile | tail -n 1 | grep 'Use --policy default'
}

@test "a checkpoint adds operations and times, and is left as it was" {
    chains
    cp c.h5 before.h5
    schedule t.h5 | profile -c c.h5 -j 1 --json >p.json
    is '[.calls, .steps, .merged_calls, .rounds]' '[17,6,2,1]'
    is '.cells[1].forward.flops' "$((7 * 2 * 4 * 4))"
    is '[.cells[1].backward.flops, .seconds.updating, .speed_up, .ceiling_gflops_per_second, .peak_bytes] | all(. > 0)' true
    is '(.seconds | add) <= .wall_seconds and (.seconds | all(. >= 0))' true
    cmp c.h5 before.h5
    profile -c c.h5 --forward --json t.h5 >p.json
    is '[.cells[1].backward.flops, .seconds.backward, .seconds.updating]' '[0,0,0]'
}

@test "products of computed matrices count as operations" {
    printf '%s\n' 'input jsonl' 'param v[3]' 'cell f(m: [2, 3]) { return m @ tanh(v) }' \
        'def main(m) { loss sum(f(m)) }' >m.pleat
    echo '[[1, 2, 3], [4, 5, 6]]' | parse-to-trace -m m.pleat -o t.h5
    checkpoint init t.h5 | profile -c - --json t.h5 >p.json
    is '.cells[0] | [.forward.flops, .backward.flops]' '[12,12]'
}

@test "a model that pauses is counted from a run or from its tape" {
    halvings
    profile --json t.h5 >p.json
    is '[.calls, .examples_not_counted]' '[0,3]'
    profile -c c.h5 --json t.h5 >p.json
    # 1, 3 and 4 calls, side by side; the branch is taken by 4, and by 8 and then 4.
    is '[.calls, .steps, .steps_lower_bound, .rounds, .cells[0].branches]' '[8,4,4,5,[{"line":4,"rows":8,"taken":3}]]'
    run-forward -c c.h5 --tape t.h5 | profile --json >p.json
    is '[.calls, .steps, .examples_not_counted]' '[8,4,0]'
    is '.advice[0] | test("-c to try other batches")' true
}

@test "the Chrome trace has every step, one after another" {
    chains
    profile --chrome t.h5 >p.json
    is '[.traceEvents[] | select(.ph == "X") | [.ts, .dur]]' '[[0,7],[7,3],[10,2],[12,1],[13,1],[14,3]]'
    profile --chrome -c c.h5 t.h5 >p.json
    is '[.traceEvents[] | .args.rows // empty]' '[7,3,2,1,1,3]'
    is 'any(.traceEvents[]; .name == "backward")' true
    # Perfetto drops the events of a track that overlap once they are in whole nanoseconds.
    is '[.traceEvents[] | select(.ph == "X")] | group_by(.tid) | map(map(.ts, .ts + .dur | . * 1000)) |
        all(. == sort and . == map(floor))' true
}

@test "the page draws each step and example, stands alone, and keeps names as text" {
    chains '<img src=x>.pleat'
    profile --html t.h5 -o p.html
    "$PYTHON" - <<'END'
from html.parser import HTMLParser

tags = []
parser = HTMLParser()
parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
parser.feed(open("p.html").read())
assert not [tag for tag, given in tags if tag in ("img", "script", "link") or "src" in given or "href" in given]
assert [given["id"] for tag, given in tags if tag == "svg"] == ["sweep", "timeline", "sharing"]
boxes = [given["d"].count("M") for tag, given in tags if tag == "path" and "class" not in given]
assert boxes == [1] * 6 + [3, 3, 2, 1, 1, 3], boxes
END
}

@test "no examples give an empty report in every form" {
    chains
    parse-to-trace -c c.h5 /dev/null -o none.h5
    profile none.h5 | grep 'no calls'
    profile -c c.h5 --html none.h5 | grep -c '</html>'
    profile -c c.h5 --sweep --json none.h5 >p.json
    is '[.examples, .calls, .steps, .steps_lower_bound]' '[0,0,0,0]'
}

@test "a stream that is cut short gives no report" {
    chains
    schedule t.h5 | cat >whole
    head -c -20 whole >part
    assert_fails 1 'part' profile part -o report
    assert_fails 1 'part' profile -c c.h5 part -o report
    [[ ! -e report ]]
}

@test "wrong calls" {
    assert_fails 2 'choose one of' profile --json --html
    assert_fails 2 'needs a checkpoint' profile --forward
}

@test "a call with free sizes counts as its rows, here and for --max-calls" {
    cat >rows.pleat <<'END'
input text
vocab words
param embed[words, 4] = normal(1)
cell total[n](ws: words[n]) { return sum(embed[ws]) }
def main(line) { loss total(line.tokens) }
END
    printf '%s\n' 'a b' 'a b c d e' x 'y z' | parse-to-trace -m rows.pleat -o t.h5
    profile --json t.h5 >p.json
    is '[.calls, .rows, .steps, .rows_per_step, .padded_calls, .padded_rows]' '[4,10,1,10,4,20]'
    profile t.h5 | grep 'would take 2.00 times the rows'
    schedule --max-calls 6 t.h5 | profile --json >p.json
    is '[.batches, .padded_rows]' '[3,14]'
}
