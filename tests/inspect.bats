#!/usr/bin/env bats
load common

before_each() {
    cat >sum.pleat <<'END'
input trees
const H = 2
vocab words
param embed[words, H] = constant(0.5)
param gain[] = constant(2)
cell leaf(word: words) { return embed[word] }
cell join(a: [H], b: [H]) { return gain * (a + b) }
cell scaled(a: [H], by: const) { return tanh(a) * by }
def encode(node) {
    if len(node.children) == 0 { return leaf(node.word) }
    return join(encode(node.children[0]), encode(node.children[1]))
}
def main(tree) {
    output h = encode(tree)
    output size = str(len(tree.children))
    if len(tree.children) > 0 { metric half = 0.5 }
}
END
    printf '%s\n' '(1 (1 a) (1 b))' '(1 (1 (1 a) (1 c)) (1 "<&amp;>\N))' '(1 d)' >trees.txt
    parse-to-trace -m sum.pleat trees.txt -o traces.h5
    checkpoint init traces.h5 -o model.h5
}

@test "the summary says what a file or a stream is" {
    run -0 inspect traces.h5
    [[ $output =~ kind\ +traces && $output =~ constants\ +H=2 && $output =~ calls\ +9 ]]
    [[ $output =~ /ids\ +each\ +int64\ +\[3\] ]]
    # The first batch takes its leaves and two levels of joins, and the second only a leaf.
    schedule -b 2 traces.h5 | inspect --summary --json >summary
    [[ $(jq -c '[.container, .kind, .version, .examples, .batches, .calls, .steps]' summary) == '["stream","plans",1,3,2,9,4]' ]]
    inspect --json model.h5 >summary
    [[ $(jq -c '[.weights, .constants.H, .datasets["params/embed", "params/gain"].shape]' summary) == '[13,2,[6,2],[]]' ]]
}

@test "an example's calls are listed, with their steps in a plan" {
    schedule traces.h5 | inspect --example 0 >listed
    diff - listed <<'END'
example 0, from "trees.txt" line 1, in batch 0
  %0 = leaf(words["a"])  # step 0
  %1 = leaf(words["b"])  # step 0
  %2 = join(%0, %1)  # step 1
  output h %2
  output size "2"
  metric half 0.5
END
    inspect --json traces.h5 >lines
    [[ $(jq -sc 'map([.id, .line, (.calls | length)])' lines) == '[[0,1,3],[1,2,5],[2,3,1]]' ]]
    [[ $(jq -c 'select(.id == 1) | .calls[4].operands | map(.call)' lines) == '[2,3]' ]]
    [[ $(jq -r 'select(.id == 1) | .calls[3].operands[0].entry' lines) == '"<&amp;>\N' ]]
    assert_fails 1 'traces.h5: there is no example with the id 3' inspect --example 3 traces.h5
}

@test "a batch is shown by step, and traces are scheduled for it" {
    schedule -b 2 traces.h5 | inspect --batch 0 --json >steps
    [[ $(jq -sc 'map([.step, .cell, (.calls | length)])' steps) == '[[0,"leaf",5],[1,"join",2],[2,"join",1]]' ]]
    inspect -b 2 --batch 0 --json traces.h5 | cmp - steps
    inspect -b 2 --batch 1 traces.h5 >listed
    printf '%s\n' 'batch 1: examples 1, calls 1, steps 1' 'step 0: leaf, 1 call' '  example 2: %0' | diff - listed
    assert_fails 1 'there is no batch 2; the last is 1' inspect -b 2 --batch 2 traces.h5
}

@test "a graph has a colour for each step, and keeps words as text" {
    schedule traces.h5 | inspect --dot >batch.dot
    [[ $(grep -o 'fillcolor="[^"]*"' batch.dot | sort -u | wc -l) == 3 ]]
    [[ $(grep -c 'c[0-9] -> c' batch.dot) == 6 ]]
    inspect -b 3 --dot traces.h5 | cmp - batch.dot
    command -v dot || skip 'Graphviz is not installed'
    dot -Tsvg batch.dot >batch.svg
    "$PYTHON" - <<'END'
import json, xml.etree.ElementTree as xml
texts = [text.text for text in xml.parse("batch.svg").iter("{http://www.w3.org/2000/svg}text")]
assert "words[%s]" % json.dumps('"<&amp;>\\N') in texts, texts
END
}

@test "a tree 100,000 deep prints in every form" {
    awk 'BEGIN { while (n++ < 100000) printf "(1 (1 a) "; printf "(1 b)"; while (--n) printf ")"; print "" }' |
        parse-to-trace -m sum.pleat -o deep.h5
    [[ $(inspect --example 0 deep.h5 | grep -c ' = join') == 100000 ]]
    [[ $(inspect --json deep.h5 | grep -o '"cell"' | wc -l) == 200001 ]]
    [[ $(inspect --dot deep.h5 | grep -c 'c[0-9]* -> c') == 200000 ]]
}

@test "results and tensors are shown as text and as JSON" {
    # Every leaf is 0.5, and a join is twice a sum.
    run-forward -c model.h5 traces.h5 -o results.h5
    [[ $(inspect --json results.h5 | jq -sc 'map([.id, .outputs.h])') == '[[0,[[2,2]]],[1,[[5,5]]],[2,[[0.5,0.5]]]]' ]]
    diff <(inspect --json results.h5 | jq -Sc) <(run-forward -c model.h5 traces.h5 --json | jq -Sc)
    [[ $(inspect --example 1 results.h5 | jq -c .outputs.h) == '[[5,5]]' ]]
    [[ $(inspect --tensor /outputs/h/values results.h5) == $'2 2\n5 5\n0.5 0.5' ]]
    [[ $(inspect --tensor outputs/h/offsets results.h5 | xargs) == '0 1 2 3' ]]
    [[ $(inspect --tensor h --json results.h5 | sed -n 2p) == '[[5, 5]]' ]]
    [[ $(inspect --tensor gain model.h5) == 2 ]]
    assert_fails 1 "there is no dataset 'gains'" inspect --tensor gains model.h5
}

@test "a model that pauses has its example in a trace, and its calls on a tape" {
    sed -i 's/output h = encode(tree)/h = encode(tree)\n    if float(h[0]) > 3 { output h = scaled(h, 3) }/' sum.pleat
    parse-to-trace -m sum.pleat trees.txt -o traces.h5
    checkpoint init traces.h5 -o model.h5
    [[ $(inspect --example 0 --json traces.h5 | jq -c '[.example.children[].word, .calls]') == '["a","b",[]]' ]]
    run-forward -c model.h5 --tape traces.h5 | inspect --json >ran
    [[ $(jq -sc 'map(any(.calls[]; .cell | startswith("scaled")))' ran) == '[false,true,false]' ]]
    run-forward -c model.h5 --tape traces.h5 | inspect --batch 0 | grep -F 'scaled'
}

@test "the model's source and a cell's programs are shown" {
    inspect --model model.h5 | cmp - sum.pleat
    parse-to-trace -m sum.pleat -D H=7 trees.txt | inspect --model | grep -x '# -D H=7'
    run -0 inspect --cell 'scaled(by=3)' model.h5
    [[ $output == *forward*tanh*backward* ]]
    inspect --cell leaf traces.h5 | grep 'sink.* embed'
    inspect --cell 'scaled(by=3)' --json model.h5 >stages
    [[ $(jq -c '[.arguments, [.forward[].op], .results == [.forward[-1].value]]' stages) == \
        '[[{"operand":0}],["argument","tanh","constant","multiply"],true]' ]]
    inspect --cell 'scaled(by=3)' --dot model.h5 >cell.dot
    [[ $(grep -c -e '->' cell.dot) == "$(jq '[.forward[], .backward[] | .inputs[]] | length' stages)" ]]
    assert_fails 1 "--cell 'scaled(by=1)'" inspect --cell scaled model.h5
    assert_fails 1 "no cell 'lief'; it has leaf, join, scaled" inspect --cell lief model.h5
}

@test "views that do not go together, or do not suit the input, are refused" {
    assert_fails 2 'choose one of' inspect --model --example 0 traces.h5
    assert_fails 2 'choose one of' inspect --json --dot traces.h5
    assert_fails 2 '--pack takes one input' inspect --pack traces.h5 traces.h5
    assert_fails 1 "its kind is 'checkpoint'" inspect --dot model.h5
}

@test "with a checkpoint, each call has its values, also after a pause" {
    echo '(0 (0 a) (0 (0 b) (0 a)))' | parse-to-trace -m sum.pleat >one
    run -0 inspect --example 0 -c model.h5 one
    [[ $output == *'%0 = leaf(words["a"])'*'%0: [2] = [0.5, 0.5]'*'%4: [2] = [5, 5]'* ]]
    [[ $(inspect --example 0 -c model.h5 --json one | jq -c '.calls[3].values') == '[[2,2]]' ]]
    printf 'input jsonl\ncell half(x: []) { return x / 2 }\ndef main(x) { while x >= 1 { x = half(x) } }' >halve.pleat
    echo 3 | parse-to-trace -m halve.pleat -o halve.h5
    checkpoint init halve.h5 -o none.h5
    [[ $(inspect --example 0 -c none.h5 --json halve.h5 | jq -c '[.calls[].values[0]]') == '[1.5,1,0.75,0]' ]]
    assert_fails 1 'the checkpoint' inspect --example 0 -c none.h5 one
    assert_fails 2 'give --example' inspect -c model.h5 one
}
