#!/usr/bin/env bats
# Each bundled model against its NumPy form: values, gradients, batched against one call at a time, and without labels.
load common

compare() {
    [[ ! ${PLEAT_SANITIZED:-} ]] || skip "models-in-use.bats runs them under the sanitizers, in far fewer processes"
    "$PYTHON" -B "$ROOT/tests/reference/compare.py" "$@"
}

@test "treelstm matches NumPy" { compare treelstm; }
@test "tree-gru matches NumPy" { compare tree-gru; }
@test "lstm-block matches NumPy" { compare lstm-block; }
@test "dynamic-rnn matches NumPy" { compare dynamic-rnn; }
@test "word-lm matches NumPy" { compare word-lm; }
@test "char-lstm matches NumPy" { compare char-lstm; }
@test "lstm-tagger matches NumPy" { compare lstm-tagger; }
@test "bilstm-tagger matches NumPy" { compare bilstm-tagger; }
@test "bilstm-crf matches NumPy and PyTorch" { compare bilstm-crf; }
@test "child-sum matches NumPy" { compare child-sum; }
@test "graph-conv matches NumPy" { compare graph-conv; }
@test "graph-sage matches NumPy and PyTorch" { compare graph-sage; }
@test "gat matches NumPy and PyTorch" { compare gat; }
@test "mpnn matches NumPy and PyTorch" { compare mpnn; }
@test "mpnn matches NumPy with attributes" { compare mpnn NODE_FEATURES=2 EDGE_FEATURES=3; }
@test "transformer-tagger matches NumPy and PyTorch" { compare transformer-tagger; }
@test "biaffine-parser matches NumPy and PyTorch" { compare biaffine-parser; }
@test "protein matches NumPy" { compare protein; }
@test "shift-reduce matches NumPy" { compare shift-reduce; }
@test "spinn matches NumPy" { compare spinn; }
@test "seq2seq matches NumPy and PyTorch" { compare seq2seq; }
@test "seq2seq's beam search matches NumPy" { compare seq2seq BEAM=3; }
@test "moe matches NumPy" { compare moe; }
@test "hm-lstm matches NumPy when it skips" { compare hm-lstm SKIP=1; }
@test "hm-lstm matches NumPy when it masks" { compare hm-lstm SKIP=0; }
