#!/usr/bin/env bats
# What each bundled model is there to show, on the files that its users would have.
load common

reference() {
    "$PYTHON" -B "$ROOT/tests/reference/$1.py" "${@:2}"
}

# start PARSE-OPTION...: makes traces.h5 and model.h5.
start() {
    parse-to-trace "$@" -o traces.h5
    checkpoint init traces.h5 -o model.h5
}

learn() {
    train -c model.h5 --optimizer adam --lr 0.03 "$@" traces.h5 -o model.h5
}

# predict FILTER PARSE-OPTION...
predict() {
    parse-to-trace -c model.h5 "${@:2}" | run-forward -c model.h5 --json | jq -c "$1"
}

matches_expected() {
    schedule -b 3 traces.h5 | run-forward -c model.h5 -o results.h5
    schedule -b 3 traces.h5 | run-backward -c model.h5 --input-grads -o gradients.h5
    reference same "$1" results.h5 gradients.h5
}

@test "lstm-block gives TensorFlow's outputs and gradients" {
    need_shared
    for oracle in "$PLEAT_SHARED"/oracles/lstm-block-{plain,peephole-clip}; do
        read -ra defines <"$oracle/defines"
        start -m lstm-block "${defines[@]}" "$oracle/examples.jsonl"
        checkpoint import -c model.h5 "$oracle/weights.h5" -o model.h5
        matches_expected "$oracle/expected.h5"
    done
}

@test "dynamic-rnn keeps unsorted sequences with their own initial states, from ragged HDF5 and from JSON" {
    start -m dynamic-rnn <(jq -nc '{x: [[range(30)]], h0: [range(30)]}')
    reference paddle
    parse-to-trace -c model.h5 -f hdf5 ragged.h5 -o traces.h5
    matches_expected expected.h5
    parse-to-trace -f hdf5 --dump ragged.h5 | jq -c '.h0 |= .[0]' | parse-to-trace -c model.h5 -o traces.h5
    matches_expected expected.h5
}

@test "word-lm run in two parts, with the state handed on, equals one run" {
    start -m word-lm -D H=6 -D BPTT=3 <<<'the cat sat on the mat by the door'
    run-forward -c model.h5 --json traces.h5 >whole.json
    predict . <<<'the cat sat on' >first.json
    jq -c '.outputs + {tokens: ["the", "mat", "by", "the", "door"]}' first.json | predict . -f jsonl >second.json
    [[ $(jq -c .outputs second.json) == "$(jq -c .outputs whole.json)" ]]
    jq -s 'map(.loss) | add' first.json second.json >loss
    assert_close 1e-6 loss "$(jq .loss whole.json)"
}

@test "the language models learn running text, cut into chunks and truncated" {
    for _ in {1..40}; do echo 'a b c d'; done >text
    for model in word-lm char-lstm hm-lstm; do
        start -m "$model" -D H=16 -D BPTT=5 --chunks 2 text
        learn -b 2 --epochs 6
        run-forward -c model.h5 --json traces.h5 | jq -se 'length == 2 and all(.metrics.bits < 0.5)'
        run-forward -c model.h5 --summary traces.h5 | jq -e '.metrics | (.perplexity | log2) - .bits | fabs < 1e-5'
    done
}

@test "hm-lstm's two forms have the same values and other gradients" {
    printf '%s\n' 'to be, or not to be: that is the question' 'whether tis nobler in the mind to suffer' >text
    for skip in 0 1; do
        start -m hm-lstm -D H=8 -D SKIP="$skip" text
        run-forward -c model.h5 --json traces.h5 | jq '.loss, .outputs.boundary1[], .outputs.boundary2[]' >"values$skip"
        run-backward -c model.h5 traces.h5 -o "gradients$skip.h5"
    done
    run-forward -c model.h5 --json traces.h5 | jq -se 'map(.metrics | .rate1, .rate2) | all(0 < . and . < 1)'
    assert_close 1e-6 values0 "$(<values1)"
    run -1 h5diff -q -d 1e-5 gradients0.h5 gradients1.h5 /grads/own_w
}

@test "the taggers learn from CoNLL-U and tag a file without tags" {
    printf '%s\t%s\t_\t%s\t_\t_\t%s\t_\t_\t_\n' 1 the DET 2 2 dog NOUN 3 3 saw VERB 0 4 the DET 5 5 saw NOUN 3 >tagged
    sed -E 's/DET|NOUN|VERB/_/' tagged >plain
    for model in lstm-tagger bilstm-tagger; do
        start -m "$model" -D H=8 tagged
        learn --epochs 40
        [[ $(predict .outputs.tag plain) == '["DET","NOUN","VERB","DET","NOUN"]' ]]
    done
}

@test "child-sum learns the scores of pairs given as separate files" {
    printf '%s\n' 'dogs bark' 'a big dog runs fast' >a.toks
    printf '%s\n' '2 0' '3 3 4 0 4' >a.parents
    printf '%s\n' 'dogs bark loudly' 'rain' >b.toks
    printf '%s\n' '2 0 2' '0' >b.parents
    printf '%s\n' 4.6 1.2 >sim.txt
    pairs=(--field 'a=parents:a.toks,a.parents' --field 'b=parents:b.toks,b.parents')
    start -m child-sum -D E=8 -D H=8 "${pairs[@]}" --field score=text:sim.txt
    learn --epochs 200
    predict '.outputs.score[]' "${pairs[@]}" >scores
    assert_close 0.1 scores 4.6 1.2
    assert_close 1e-5 <(run-forward -c model.h5 --summary traces.h5 | jq .metrics.pearson) 1
    assert_fails 1 'a score must be from 1 to 5' predict . "${pairs[@]}" --field score=jsonl:<(echo $'0.5\n2')
}

@test "protein learns from TU files that have only some kinds of label and attribute" {
    mkdir set
    printf '%s\n' '1, 2' '2, 1' '4, 5' '5, 4' >set/T_A.txt
    printf '%s\n' 1 1 1 2 2 3 >set/T_graph_indicator.txt
    printf '%s\n' 1 -1 1 >set/T_graph_labels.txt
    printf '%s\n' 20 30 25 -20 -10 15 >set/T_node_attributes.txt
    start -m protein -D DROPOUT=0 set
    learn --epochs 20
    rm set/T_graph_labels.txt
    [[ $(predict .outputs.class set | tr -d '\n') == '["1"]["-1"]["1"]' ]]
}

@test "spinn learns to parse from given trees, and outputs the tree that it chose" {
    printf '%s\t%s\n' 1 '( ( a b ) ( c d ) )' 2 '( b ( c ( d a ) ) )' >trees.tsv
    start -m spinn -D H=8 -D TRACKER=8 -f tsv --columns label,tree trees.tsv
    learn --epochs 60
    predict '.outputs | [.class[], .tree[]]' -f text <<<$'a b c d\nb c d a' >chosen
    [[ $(<chosen) == $'[1,"( ( a b ) ( c d ) )"]\n[2,"( b ( c ( d a ) ) )"]' ]]
}

@test "seq2seq learns to reverse, and stops at the end mark" {
    printf '%s\n' 'a b c' 'c a' 'b' 'b a a c' >source
    printf '%s\n' 'c b a' 'a c' 'b' 'c a a b' >target
    start -m seq2seq -D E=8 -D H=16 --field source=text:source --field target=text:target
    learn --epochs 80
    predict '.outputs.word | join(" ")' --field source=text:source | tr -d '"' | diff - target
}

@test "the models that take a word more than once count it once" {
    echo 'a b c a b a' >text
    for model in word-lm char-lstm hm-lstm; do
        start -m "$model" -D H=2 -D BPTT=2 -D MIN_COUNT=3 text
        [[ $(dataset model.h5 /vocab/symbols | tr -dc abc) == a ]]
    done
    start -m seq2seq -D H=2 -D MIN_COUNT=3 --field source=text:text --field target=text:text
    [[ $(dataset model.h5 /vocab/targets | tr -dc abc) == a && $(dataset model.h5 /vocab/sources | tr -dc abc) == a ]]
}

@test "bilstm-crf learns entities from columns, and scores whole spans" {
    printf '%s\n' 'New B-LOC' 'York I-LOC' 'sees O' 'York B-PER' 'Ann B-PER' '' >one
    cat one one >entities
    start -m bilstm-crf -D E=8 -D H=8 -D DROPOUT=0 -D COLUMN=ner -f conll --columns form,ner entities
    learn --epochs 40
    [[ $(predict '.outputs.tag | join(" ")' -f conll --columns form one) == '"B-LOC I-LOC O B-PER B-PER"' ]]
    # Of the three spans that it gives, two are among the four that are now wanted.
    sed '2s/I-/B-/' one | parse-to-trace -c model.h5 -f conll --columns form,ner |
        run-forward -c model.h5 --summary | jq '.metrics | .accuracy, .span_f1' >scores
    assert_close 1e-6 scores 0.8 0.5714286
}

@test "spans reads each scheme of labels" {
    printf '%s\n' 'import "spans.pleat"' 'input text' 'def main(line) { output spans = spans(line.tokens) }' >m.pleat
    printf '%s\n' 'B-a I-a B-a O I-b I-a' 'S-a B-a I-a E-a I-a U-b B-b L-b' 'NOUN NOUN' >labels
    start -m m.pleat labels
    predict '.outputs.spans[0] | map(join("")) | join(" ")' labels | tr -d '"' >found
    printf '%s\n' 'a02 a23 b45 a56' 'a01 a14 a45 b56 b68' 'NOUN01 NOUN12' | diff - found
}

@test "spinn, shift-reduce and moe read a table as pandas writes it" {
    printf '%s\n' ',tokens,x,label' "0,\"['a', 'b']\",\"[0.5, -1]\",1.0" '1,[MAX a ],"[-2, 3]",' \
        "2,\"('a', 'b')\",[ 1  2],1" >table.csv
    printf '%s\n' '{"tokens": ["a", "b"], "x": [0.5, -1], "label": 1}' \
        '{"tokens": ["[MAX", "a", "]"], "x": [-2, 3]}' '{"tokens": ["a", "b"], "x": [1, 2], "label": 1}' >same
    for model in spinn shift-reduce 'moe -D I=2'; do
        # shellcheck disable=SC2086 # a name and its options
        start -m $model -D H=4 same
        [[ $(predict . -f csv table.csv) == "$(predict . same)" ]]
    done
}

@test "biaffine-parser learns from a sentence with a gap, and fills in CoNLL-U" {
    printf '%s\t%s\t_\t%s\t_\t_\t%s\t%s\t_\t_\n' \
        1 the DET 2 det 2 dog NOUN 3 nsubj 3 saw VERB 0 root 4 it PRON 3 obj >gold
    echo >>gold
    sed '4s/3\tobj/_\t_/' gold | cat - gold >sentences
    start -m biaffine-parser -D WORD_E=4 -D TAG_E=4 -D H=8 -D ARC=8 -D LABEL=4 -D DROPOUT=0 sentences
    learn -q --epochs 40
    awk -v OFS='\t' 'NF { $7 = $8 = "_" } 1' gold | parse-to-trace -c model.h5 --keep source |
        run-forward -c model.h5 -f conllu | diff - gold
}

@test "nodes without labels are of one kind, and graph-sage gives what graph-conv does, also without edges" {
    mkdir set
    printf '%s\n' '1, 2' '2, 1' '2, 3' '3, 2' >set/T_A.txt
    printf '%s\n' 1 1 1 1 2 >set/T_graph_indicator.txt
    printf '%s\n' 1 -1 >set/T_graph_labels.txt
    cp -r set labelled
    printf '%s\n' 0 0 0 0 0 >labelled/T_node_labels.txt
    for case in graph-sage:set graph-conv:labelled gat:set gat:labelled; do
        start -m "${case%:*}" -D H=8 "${case#*:}"
        predict .loss "${case#*:}" >"$case"
    done
    assert_close 1e-6 graph-sage:set "$(<graph-conv:labelled)"
    assert_close 1e-6 gat:set "$(<gat:labelled)"
}

@test "mpnn learns what only the labels of edges tell" {
    for bond in single double; do
        jq -nc --arg bond "$bond" '{graph: {label: $bond}, directed: false, nodes: [{id: 0}, {id: 1}],
            edges: [{source: 0, target: 1, label: $bond}]}'
    done >molecules
    start -m mpnn -D H=8 -f graphs molecules
    learn -q --epochs 20
    [[ $(predict '.outputs.class[]' -f graphs molecules | xargs) == 'single double' ]]
}
