load common
load checkpoints

import() {
    checkpoint import -c start.h5 -o new.h5 "$@"
}

# vectors [PATTERN]: the lines of new.h5's table whose words match.
vectors() {
    checkpoint export -f glove new.h5 | grep "^${1:-[^<]}"
}

@test "a PyTorch LSTM in safetensors of four float types gives PyTorch's outputs" {
    start imported-lstm "$ROOT/tests/pytorch/lstm.jsonl"
    import "$ROOT/tests/pytorch/lstm.safetensors" --map out_w=dense.weight --map out_b=dense.bias \
        --map 'w = gates(beside(lstm.weight_ih_l0, lstm.weight_hh_l0), ifgo, ogif)' \
        --map 'b = gates(lstm.bias_ih_l0 + lstm.bias_hh_l0, ifgo, ogif)'
    run-forward -c new.h5 --json traces.h5 | jq '.outputs.y[][]' >y
    assert_close 1e-6 y "$(<"$ROOT/tests/pytorch/lstm-outputs.txt")"
}

# The "outputs" in keras2-lstm-io.h5 are no use here: they reach 94, and these weights cannot give more than 30.
@test "a Keras LSTM gives what Keras's equations give" {
    need_shared
    "$PYTHON" "$ROOT/tests/keras_lstm.py" "$PLEAT_SHARED"/data/wild/keras2-lstm-{weights,io}.h5 >expected
    start imported-lstm keras.jsonl -D X=1 -D H=50 -D Y=1 -D HARD=1
    import "$PLEAT_SHARED/data/wild/keras2-lstm-weights.h5" \
        --map 'w = gates(transpose(concat(lstm_1/kernel:0, recurrent_kernel:0)), ifco, ocif)' \
        --map 'b = gates(lstm_1/bias:0, ifco, ocif)' \
        --map 'out_w = transpose(dense_1/kernel:0)' --map 'out_b = dense_1/bias:0'
    run-forward -c new.h5 --json traces.h5 | jq '.outputs.y[][]' >y
    assert_close 1e-5 y "$(<expected)"
}

@test "tensors come by name from any HDF5 file, or through maps" {
    start lookup - <<<'a'
    in_h5 w.h5 'f["params/bias"] = [1, 2, 3]; f["params/typo"] = 1.0; f["x/a"] = [1.0, 2]; f["y/a"] = [3.0, 4]; f["m n"] = np.arange(6.0)'
    run -0 import w.h5
    [[ $output == *'ignored /params/typo'*'unchanged: embed out' ]]
    assert_dataset new.h5 /params/bias 1 2 3
    import w.h5 --skip 'b*' --map 'embed = stack(x/a, /y/a + x/a)' --map 'out = transpose(reshape("m n", 2, 3))'
    assert_dataset new.h5 /params/embed 1 2 4 6
    assert_dataset new.h5 /params/out 0 3 1 4 2 5
    assert_dataset new.h5 /params/bias 0 0 0
}

@test "tensors that do not fit are errors" {
    start lookup - <<<'a'
    in_h5 w.h5 'f["x/a"] = np.ones((2, 3)); f["y/a"] = [np.nan, 0, 0]'
    assert_fails 1 'nothing was imported, as no tensor is named after a parameter (see --map); it holds x/a, y/a' import w.h5
    assert_fails 1 'w.h5: out: the file gives the shape [2, 3], but [3, 2] is needed' import w.h5 --map out=x/a
    assert_fails 1 'bias: the file gives a weight that is not finite' import w.h5 --map bias=y/a
    assert_fails 1 "'a' may be x/a or y/a" import w.h5 --map bias=a
    assert_fails 1 "the file has no 'b'" import w.h5 --map bias=b
    assert_fails 1 'cannot add the shapes [2, 3] and [3]' import w.h5 --map 'bias=x/a+y/a'
    assert_fails 1 'cannot join' import w.h5 --map 'bias=concat(x/a, y/a)'
    assert_fails 1 'does not split into 4 gates' import w.h5 --map 'bias=gates(y/a, ifgo, i)'
    assert_fails 1 "expected ')' at the end" import w.h5 --map 'out=transpose(x/a'
    assert_fails 1 'must start with a parameter' import w.h5 --map 'typo=x/a'
    head -c -1 "$ROOT/tests/pytorch/lstm.safetensors" >short.safetensors
    assert_fails 1 'cut short' import short.safetensors --map 'bias=lstm.weight_ih_l0'
    [[ ! -e new.h5 ]]
}

@test "rows and columns from another vocabulary are matched by word, also through safetensors" {
    start lookup - -D E=1 <<<'c c c a a x'
    in_h5 start.h5 'f["params/embed"][:, 0] = range(4); f["params/out"][:] = [10, 11, 12, 13]'
    mv start.h5 theirs.h5
    checkpoint export theirs.h5 -o theirs.safetensors
    start lookup - -D E=1 <<<'a b c'
    in_h5 start.h5 'f["params/embed"][:] = -1; f["params/out"][:] = -1'
    for theirs in theirs.h5 theirs.safetensors; do
        run -0 import "$theirs"
        [[ $output == *'3 of the 4 entries of words; the other 1 got the weights of its <unk>' ]]
        assert_dataset new.h5 /params/embed 0 2 0 1
        assert_dataset new.h5 /params/out 10 12 10 11 10 12 10 11 10 12 10 11
    done
    import --add-words theirs.h5
    [[ $(vectors) == $'a 2\nb 0\nc 1\nx 3' ]]

    in_h5 theirs.h5 'f.move("vocab/words", "vocab/tokens")'
    assert_fails 1 'the file has vocab/tokens but no vocab/words' import theirs.h5
    import theirs.h5 --vocab words=tokens
    assert_dataset new.h5 /params/embed 0 2 0 1
    import theirs.h5 --vocab words=
    assert_dataset new.h5 /params/embed 0 1 2 3
    in_h5 theirs.h5 'f["plain"] = ["q", "c", "a", "x"]'
    run -0 import theirs.h5 --vocab words=plain
    [[ $output == *'the other 2 kept their weights' ]]
    assert_dataset new.h5 /params/embed -1 2 -1 1
}

# The samples were written by safetensors and gensim; see tests/pytorch/weights.py.
@test "safetensors of every type are read, and names are found inside PyTorch's wrappers" {
    start lookup - <<<'a'
    while read -r type numbers; do
        import "$ROOT/tests/pytorch/types.safetensors" --map "bias = fc.$type"
        assert_dataset new.h5 /params/bias "$numbers"
    done <<'EOF'
int8 -128 0 127
int16 -32768 0 32767
uint16 0 1 65535
uint32 0 1 4294967295
bool 0 1 1
float8_e4m3fn -448 0.001953125 1.125
float8_e5m2 -57344 0.25 1.25
float64 -1e30 0 0.1
EOF
    import "$ROOT/tests/pytorch/types.safetensors" --map 'embed = stack(net.head.weight, head.weight)'
    assert_dataset new.h5 /params/embed 7 8 7 8
    assert_dataset new.h5 /params/bias 4 5 6
}

@test "shards count as one file, by their names, their index or their folder" {
    start lookup - <<<'a'
    local shards=$ROOT/tests/pytorch/shards
    for files in "$shards/*.safetensors" "$shards/*.json" "$shards/*" "$shards"; do
        # shellcheck disable=SC2086 # the patterns are to be expanded
        run -0 import $files --map 'embed = stack(first.weight, second.weight)'
        [[ $output == 'checkpoint import: not imported, and so unchanged: out' ]]
        assert_dataset new.h5 /params/embed 1 2 3 4
        assert_dataset new.h5 /params/bias 5 6 7
    done
    import "$ROOT/tests/pytorch/types.safetensors" "$shards" "$ROOT/tests/pytorch/types.safetensors"
    assert_dataset new.h5 /params/bias 4 5 6
    echo '{"hidden_size": 3}' >config.json
    assert_fails 1 'config.json: this JSON has no weight_map' import config.json
    assert_fails 1 '. has no model.safetensors' import .
}

@test "words with spaces in a binary file keep their vectors" {
    start lookup - -D E=4 <<<'new'
    import --add-words "$ROOT/tests/pytorch/phrases.bin"
    diff <(vectors | sort) <(tail -n +2 "$ROOT/tests/pytorch/phrases.txt" | sort)
}

@test "in a text file, a word with a space beside it does not take the plain word's vector" {
    start lookup - -D E=2 <<<'a b'
    printf '%s\n' '4 2' ' b 1 1' 'b  2 2' 'b 3 3' '  a  4 4' >spaced.txt
    import spaced.txt
    [[ $(vectors | sort | paste -sd ,) == 'a 4 4,b 3 3' ]]
}

@test "exported safetensors follow the format" {
    start lookup - <<<'a "'
    checkpoint export start.h5 -o start.safetensors
    in_h5 start.h5 '
    import json
    raw = open("start.safetensors", "rb").read()
    data = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:data])
    assert json.loads(header.pop("__metadata__")["vocab/words"]) == ["<unk>", "\"", "a"]
    assert set(header) == set(f["params"]) and header["bias"]["data_offsets"][1] == len(raw) - data
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        assert np.array_equal(np.frombuffer(raw[data + start : data + end], "<f4").reshape(entry["shape"]), f["params"][name])'
}

@test "word vectors read the same in every form" {
    start lookup - <<<'a é'
    printf 'a 1 -2\nx y 0 0\né 0.5 2\na 9 9\n' >glove
    printf '\xef\xbb\xbf3 2\r\n\r\na\t1.0\t-2e0 \r\n  0 0\r\né  .5 +2' >untidy
    printf '2 2\na \0\0\x80\x3f\0\0\0\xc0\né \0\0\0\x3f\0\0\0\x40\n' >binary
    printf '2 2\na \0\0\x80\x3f\0\0\0\xc0é \0\0\0\x3f\0\0\0\x40' >packed
    gzip -k untidy packed
    for file in glove untidy binary packed untidy.gz packed.gz; do
        run -0 import "$file"
        [[ $output == *'cover 2 of the 3 entries of words (66.7%)'* ]]
        [[ $(vectors) == $'a 1 -2\né 0.5 2' ]]
    done
    checkpoint export --table embed start.h5 | checkpoint import -c new.h5 --table embed | checkpoint diff start.h5 -
}

@test "vectors can stand in for capitals, and add their words" {
    start lookup - <<<'THÉ US us'
    printf 'us 1 1\nthé 2 2\nUS 3 3\nroute 66 4 4\nlate 5 5\n' >vectors.txt
    import --lower vectors.txt
    [[ $(vectors) == $'THÉ 2 2\nUS 3 3\nus 1 1' ]]
    import --add-words --limit 4 vectors.txt
    [[ $(vectors '[^<T]') == $'US 3 3\nus 1 1\nthé 2 2\nroute 66 4 4' ]]
    in_h5 new.h5 'assert f["params/out"].shape == (3, 6) and (f["params/out"][:, :4] == h5py.File("start.h5")["params/out"]).all()'
}

@test "bad vectors are errors with their line" {
    start lookup - <<<'a b'
    while IFS='|' read -r text message; do
        printf '%b' "$text" >v
        assert_fails 1 "$message" import v
    done <<'EOF'
a 1 2 3\n|no table takes vectors of 3 numbers: the model has embed[words, 2]
a 1 2\nx 1\n|v:2: a word and 2 numbers were expected, but the line has 1
a 1 2\nb 0.1 0.2 0.3\n|v:2: a word and 2 numbers were expected, but the line has 3
a 1 2\nb 1 nan\n|v:2: 'nan' is not a finite number
a,1,2\n|v:1: 'a,1,2' is not a word and its numbers
3 2\na 1 2\n|the header promises 3 vectors, but there are 1
1 2\na \0\0\0\0\0|binary vector 1 is cut short
x 1 2\n|none of its 1 words is in the vocabulary
|it is empty
PK\03\04|v is a zip archive
\x80\04|v is a Python pickle
EOF
    [[ ! -e new.h5 ]]
}

@test "published vector files give their counts, and text and binary agree" {
    need_shared
    while read -r file width count; do
        start lookup - -D "E=$width" <<<'never-seen'
        run -0 import --add-words "$PLEAT_SHARED/data/vectors/$file"
        [[ $output == *"added $count words" ]]
        mv new.h5 "$file.h5"
    done <<'EOF'
glove.6B.50d.sample.txt 50 76
glove.6B.300d.sample.txt.gz 300 100
word2vec-10d.txt.gz 10 1750
word2vec-10d-gensim.bin 10 2747
fasttext-ru.vec 5 291
word2vec-100d.txt 100 4
word2vec-100d.bin 100 4
EOF
    checkpoint diff --tolerance 1e-6 word2vec-100d.txt.h5 word2vec-100d.bin.h5
}
