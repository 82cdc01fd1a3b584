#!/usr/bin/env bats
# Runs the rows of pleat-model(5)'s table of TensorFlow Fold's blocks, as the page has them.
# f(x) = 2x and g(a, b) = 10a + b, so a result's digits tell which values met, and in what order.
load common

EXAMPLES='{"xs": [[1, 8], [2, 6], [3, 7]], "ws": [[4, 0], [5, 0], [6, 0]], "a": [1, 2], "b": [3, 4], "kind": "two",
           "index": 2, "tree": {"x": [1, 0], "below": [{"x": [2, 0], "below": []}, {"x": [0, 3], "below": []}]}}
          {"xs": [[5, 1]], "ws": [[0, 1]], "a": [0, 1], "b": null, "kind": "one",
           "index": 0, "tree": {"x": [4, 5], "below": []}}'

table() {
    sed -n '/The tests run each row/,/^\.Ed/{/^\./!p}' "$ROOT/man/pleat-model.5" | unescape_roff
}

code_of() {
    table | awk -v block="$1" '/^[^ ]/ { found = $1 == block || $1 == block "," } found { print substr($0, 20) }'
}

# run_block BLOCK [JQ-FILTER]: runs the row on the examples, changed by the filter, and leaves results.jsonl.
run_block() {
    local code rows='[y]'
    code=$(code_of "$1")
    [[ $code != *'ys = '* ]] || rows=ys
    cat >model.pleat <<EOF
input jsonl
const H = 2
param table[3, H]
cell f(x: [H]) { return 2 * x }
cell g(a: [H], b: [H]) { return 10 * a + b }
$(sed -n '/^def /,/^}/p' <<<"$code")
def main(e) {
    xs, ws, x = e.xs, e.ws, e.a
    $(sed '/^def /,/^}/d' <<<"$code")
    for row in $rows { output y = row }
}
EOF
    jq -c "${2:-.}" <<<"$EXAMPLES" | parse-to-trace -m model.pleat -o traces.h5
    checkpoint init traces.h5 -o model.h5
    run-forward -c model.h5 --json traces.h5 >results.jsonl
}

# gives BLOCK FIRST SECOND [JQ-FILTER]: the rows that the two examples give.
gives() {
    run_block "$1" "${4:-.}"
    diff <(jq -c '.outputs.y // []' results.jsonl) <(printf '%s\n' "$2" "$3")
}

@test "blocks over sequences" {
    gives Map '[[2,16],[4,12],[6,14]]' '[[10,2]]'
    gives Fold '[[123,867]]' '[[5,1]]'
    gives RNN '[[1,8],[12,86],[123,867]]' '[[5,1]]'
    gives Reduce '[[33,147]]' '[[5,1]]'
    gives Zip '[[14,80],[25,60],[36,70]]' '[[50,11]]'
    gives Broadcast '[[24,40],[25,40],[26,40]]' '[[0,21]]'
    gives NGrams '[[12,86],[23,67]]' '[]'
    gives GetItem '[[6,14]]' '[[10,2]]'
    gives Slice '[[2,16],[6,14]]' '[[10,2]]'
    gives Length '[3]' '[1]'
}

@test "reductions" {
    gives Sum '[[12,42]]' '[[10,2]]'
    gives Mean '[[4,14]]' '[[10,2]]'
    gives Max '[[6,16]]' '[[10,2]]'
    gives Min '[[2,12]]' '[[10,2]]'
}

@test "blocks over records, choices and trees" {
    gives Record '[[26,48]]' '[[2,22]]' '.b //= [1, 1]'
    gives AllOf '[[2,4],[11,22]]' '[[0,2],[0,11]]'
    gives OneOf '[[13,24]]' '[[0,2]]'
    gives Optional '[[6,8]]' '[[0,0]]'
    gives ForwardDeclaration '[[30,30]]' '[[40,50]]'
}

@test "blocks over single tensors" {
    gives Function '[[4,8]]' '[[0,4]]'
    gives Concat '[[2,4,1,2]]' '[[0,2,0,1]]'
    gives InputTransform '[[6,6]]' '[[6,2]]'
    gives OneHot '[[0,0,1]]' '[[1,0,0]]'
}

@test "Metric is a mean over the data set" {
    run_block Metric
    [[ $(run-forward -c model.h5 --summary --json traces.h5 | jq '.metrics.size') == 4 ]]
}

@test "Embedding gives the table's rows" {
    run_block Embedding
    jq '.outputs.y[0][]' results.jsonl >rows
    assert_close 1e-6 rows "$("$PYTHON" -c 'import h5py; print(*h5py.File("model.h5")["params/table"][...][[2, 0]].flat)')"
}

@test "every row of the table is tested here" {
    local block
    for block in $(table | grep -oE '^\w+'); do
        grep -qE "(gives|run_block) $block\b" "$BATS_TEST_FILENAME"
    done
    [[ $block ]]
}
