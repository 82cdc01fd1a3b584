# Published encoders, on tiny folders. The expected values are transformers'; see tests/pretrained/reference.py.
load common
HERE=$ROOT/tests/pretrained

setup_file() {
    local name options
    while read -r name options; do
        # shellcheck disable=SC2086 # several options
        "$PYTHON" "$HERE/folder.py" "$BATS_FILE_TMPDIR/$name" $options
    done <"$HERE/folders.txt"
}

# use NAME: copies that folder to ./folder.
use() {
    rm -rf folder
    cp -r "$BATS_FILE_TMPDIR/$1" folder
}

# edit FILE FILTER: changes one of its JSON files with jq, or makes it.
edit() {
    jq "$2" <<<"$(cat "folder/$1" 2>/dev/null || echo '{}')" >edited
    mv edited "folder/$1"
}

start() {
    checkpoint init --pretrained folder -o model.h5 "$@"
}

# results CKPT [OPTION]...: for standard input.
results() {
    parse-to-trace -c "$1" "${@:2}" | run-forward -c "$1" --json
}

names() {
    grep -aoE '"[a-zA-Z0-9_.]+\.(weight|bias)"' "$1/model.safetensors" | sort
}

agree() {
    "$PYTHON" "$HERE/agree.py" "${2:-2e-5}" "$HERE/expected/$1.jsonl"
}

@test "each kind of folder gives what transformers gives, from a checkpoint alone, and counts the inputs that it cuts" {
    while read -r name _; do
        use "$name"
        start
        rm -r folder
        results model.h5 <"$HERE/texts.txt" 2>notes | agree "$name"
        [[ $(<notes) == 'parse-to-trace: cut 4 inputs that were too long for the model' ]]
    done <"$HERE/folders.txt"
}

@test "pieces and their places are Hugging Face's, uncased and cased" {
    for name in embedding tagger; do
        use "$name"
        start -m "$HERE/pieces.pleat"
        results model.h5 <"$HERE/unicode.txt" | agree "$name-pieces"
    done
}

@test "a pair is a record with text_pair too" {
    use reranker
    start
    jq -Rc 'split("\t") | {text: (.[0] // ""), text_pair: .[1]}' "$HERE/texts.txt" | results model.h5 -f jsonl | agree reranker
    # A tokeniser that gives no segments leaves both texts in the first.
    echo '{"text": "a", "text_pair": "b"}' >pair
    start -D BERT_SECOND=0
    results model.h5 -f jsonl pair >wanted
    edit tokenizer_config.json '.model_input_names = ["input_ids", "attention_mask"]'
    start
    results model.h5 -f jsonl pair | cmp - wanted
}

@test "all-MiniLM-L6-v2 gives sentence-transformers' embeddings, and nearly those in int8" {
    local folder=${PLEAT_MINILM:-$ROOT/build/all-MiniLM-L6-v2}
    [[ -f $folder/model.safetensors ]] || skip "PLEAT_MINILM does not name its folder"
    checkpoint init --pretrained "$folder" -o model.h5
    results model.h5 <"$HERE/texts.txt" >float.jsonl
    jq -c '.outputs.embedding[0] |= .[:16]' float.jsonl | agree minilm 1e-5
    parse-to-trace -c model.h5 "$HERE/texts.txt" | run-forward -c model.h5 --precision int8 --json >int8.jsonl
    jq -n --slurpfile a float.jsonl --slurpfile b int8.jsonl -e '[$a, $b] | transpose |
        map(map(.outputs.embedding[0]) | transpose | map(.[0] * .[1]) | add) | add / length | . > 0.997 and . < 0.99999'
}

@test "what is not supported is refused by name" {
    while IFS='|' read -r file filter message; do
        use embedding
        edit "$file" "$filter"
        assert_fails 1 "$message" start
    done <<'EOF'
config.json|.model_type = "roberta"|config.json: model_type is "roberta", not bert or distilbert
config.json|.position_embedding_type = "relative_key"|position_embedding_type is "relative_key", not "absolute"
config.json|.is_decoder = true|is_decoder is true
config.json|.pruned_heads = {"0": [1]}|config.json: pruned_heads.0.0 is 1
config.json|.architectures = ["BertForQuestionAnswering"]|the architecture BertForQuestionAnswering is not supported
config.json|.num_hidden_layers = 3|has no tensor bert.encoder.layer.2.attention.self.query.weight
config.json|.intermediate_size = 16|intermediate.dense.weight has the shape [32, 8], but bert_up_w needs [16, 8]
config.json|.vocab_size = 9|but vocab_size in config.json is 9
tokenizer_config.json|.never_split = ["x"]|tokenizer_config.json: never_split.0 is "x"
tokenizer_config.json|.truncation_side = "left"|truncation_side is "left"
added_tokens.json|.covid = 999|added_tokens.json: covid is 999
modules.json|.[2].type = "sentence_transformers.models.Dense"|modules.json: 2.type is "sentence_transformers.models.Dense"
1_Pooling/config.json|.pooling_mode_lasttoken = true|pooling_mode_lasttoken is true
config_sentence_transformers.json|.default_prompt_name = "query"|default_prompt_name is "query"
pleat.json|.use = "bert"|'pleat_format' must be 1
EOF
    use classifier
    edit config.json '.architectures = ["DistilBertModel"]'
    assert_fails 1 'has tensors that are not supported: pre_classifier.weight' start
    mv folder/model.safetensors folder/pytorch_model.bin
    assert_fails 1 'pytorch_model.bin is a pickle' start
    assert_fails 1 'Pleat downloads nothing' checkpoint init --pretrained google-bert/bert-base-uncased -o model.h5
    assert_fails 1 'name its folder with --pretrained' parse-to-trace -m bert-embedding "$HERE/texts.txt" -o traces.h5
    parse-to-trace --pretrained folder "$HERE/texts.txt" -o traces.h5
    assert_fails 1 'name its folder with --pretrained' checkpoint init traces.h5 -o model.h5
    assert_fails 1 'has no use for --pretrained' start -m treelstm
    [[ ! -e model.h5 ]]
}

@test "a folder that was saved on Windows, with a tokeniser that has no limit, is the same" {
    use classifier
    printf '\xef\xbb\xbf{"model_max_length": 1000000000000000019884624838656}\r\n' >folder/tokenizer_config.json
    echo >>folder/vocab.txt
    sed -i 's/$/\r/' folder/vocab.txt
    run -0 start </dev/null
    [[ ! $output ]]
    results model.h5 <"$HERE/texts.txt" | agree classifier
}

@test "a folder's own rules add a family" {
    use embedding
    edit config.json '.model_type = "mine" | .architectures = ["MineModel"] | .depth = 2 | del(.num_hidden_layers)'
    edit pleat.json '{pleat_format: 1, settings: {"config.json": {
        model_type: {mine: {use: ["bert", "bert pooler", "sentences"]}}, "architectures.0": ["MineModel"], depth: "BERT_LAYERS"}}}'
    start
    results model.h5 <"$HERE/texts.txt" | agree embedding
}

@test "an exported folder has the same tensors and gives the same results" {
    for name in embedding classifier; do
        use "$name"
        start
        checkpoint export model.h5 -o "$name"
        checkpoint init --pretrained "$name" | checkpoint diff model.h5 -
        diff <(names folder) <(names "$name")
        diff <(cd folder && find . | sort) <(cd "$name" && find . | sort)
    done
    parse-to-trace -m treelstm <<<'(1 a)' | checkpoint init -o plain.h5
    assert_fails 1 'started with --pretrained' checkpoint export -f folder plain.h5 -o plain
}

@test "a new head learns its labels, and exports as a classifier with fewer layers" {
    use embedding
    printf 'text,label\ngood film,yes\nbad film,no\nthe good,yes\nthe bad,no\n' >train.csv
    parse-to-trace -m bert-classifier --pretrained folder -D BERT_LAYERS=1 -D BERT_DROPOUT=0 -f csv train.csv -o train.h5
    run -0 start train.h5
    [[ $output == *'BERT_LAYERS is 1 in the model, and 2'*'left out'*'layer.1.'*'drawn anew: class_w class_b' ]]
    train -c model.h5 --epochs 40 --lr 0.02 train.h5 -o model.h5
    checkpoint export -f folder model.h5 -o tuned
    [[ $(jq -c '[.architectures, .id2label, .num_hidden_layers]' tuned/config.json) == '[["BertForSequenceClassification"],{"0":"no","1":"yes"},1]' ]]
    [[ ! -e tuned/modules.json ]]
    checkpoint init --pretrained tuned -o again.h5
    [[ $(results again.h5 -f csv train.csv | jq -r '.outputs.label[0]' | xargs) == 'yes no yes no' ]]
}

@test "a folder's head is kept if it knows the examples' labels" {
    use classifier
    parse-to-trace --pretrained folder -f jsonl <<<'{"text": "a", "label": "better"}' | start -
    results model.h5 <"$HERE/texts.txt" | agree classifier
    parse-to-trace --pretrained folder -f jsonl <<<'{"text": "a", "label": 7}' -o train.h5
    run -0 start train.h5
    [[ $output == *"no label '7', so its head is not used"* && $(dataset model.h5 /vocab/labels) == '"7"' ]]
}

@test "each word gets its first piece's state, in as many windows as it takes" {
    use tagger
    start
    jq -nc '{tokens: ([range(30) | "unable"] + ["", "film"])}' | results model.h5 -f jsonl | jq -c '.outputs.logits[]' >words
    jq -nr '([range(11) | "unable"] | join(" ")) as $full | $full, $full, $full[21:] + " [UNK] film"' | results model.h5 |
        jq -c '[.outputs.logits, .outputs.start] | transpose | (.[] | select(.[1] % 7 == 0 or .[1] == 62))[0]' | diff - words
}

@test "early exit leaves at the first layer that is sure, whatever the batch" {
    use embedding
    jq -Rc '{text: ., label: (length % 2)}' "$HERE/texts.txt" >train.jsonl
    parse-to-trace -m early-exit --pretrained folder -f jsonl train.jsonl -o train.h5
    start train.h5
    train -c model.h5 --epochs 5 --lr 0.02 train.h5 -o model.h5
    for sure in 0 2; do
        checkpoint remodel -c model.h5 -D SURE=$sure -o "$sure.h5"
        results "$sure.h5" <"$HERE/texts.txt" | jq -c '.outputs.logits[0]' >"$sure.logits"
    done
    sure=$(jq -s 'map(1 / (1 + (min - max | exp))) | sort | (.[3] + .[4]) / 2' 0.logits)
    checkpoint remodel -c model.h5 -D "SURE=$sure" -o mixed.h5
    paste 0.logits 2.logits | sed 's/\t/,/; s/.*/[&]/' |
        jq -c "if .[0] | 1 / (1 + (min - max | exp)) > $sure then .[0] else .[1] end" >expected
    results mixed.h5 <"$HERE/texts.txt" | jq -c '.outputs.logits[0]' | diff - expected
    run ! cmp -s 0.logits 2.logits
}

@test "gradients reach the encoder from a tree, and from each kind of label" {
    use embedding
    while IFS='|' read -r options example; do
        # shellcheck disable=SC2086 # several options
        parse-to-trace --pretrained folder -D BERT_LAYERS=1 -m $options <<<"$example" -o train.h5
        start train.h5
        run-backward -c model.h5 --check train.h5 -o gradients.h5
    done <<'EOF'
bert-treelstm -D H=2|(3 (2 unable) (4 (1 good) (0 film)))
bert-tagger -f jsonl|{"tokens": ["unable", "film"], "labels": ["a", "b"]}
bert-classifier -f jsonl -D BERT_MANY_LABELS=1|{"text": "a", "text_pair": "b", "label": ["a", "b"]}
EOF
    use reranker
    parse-to-trace --pretrained folder -f jsonl <<<'{"text": "a\tb", "label": 0.5}' -o train.h5
    start train.h5
    run-forward -c model.h5 --json train.h5 | jq -e '(.outputs.logits[0][0] - 0.5 | . * .) - .loss | fabs < 1e-6'
}

@test "an encoder learns numbers or flags as labels, keeps the places of classes, and exports what it learnt" {
    use embedding
    tuned() {
        jq -c '{text: "a b", label: .}' | parse-to-trace -m bert-classifier --pretrained folder -f jsonl "$@" -o traces.h5
        start traces.h5
        rm -rf out
        checkpoint export -f folder model.h5 -o out
        run-forward -c model.h5 --json traces.h5 | head -1 >first
    }
    echo 1 1 0 | tuned
    jq -e '.id2label == {"0": "0", "1": "1"}' out/config.json
    echo 0.5 2 | tuned -D BERT_REGRESSION=1
    jq -e '.problem_type == "regression" and (.id2label | length) == 1' out/config.json
    jq -e '(.outputs.logits[0][0] - 0.5 | . * .) - .loss | fabs < 1e-5' first
    echo '[1, 0, 1]' | tuned -D BERT_MANY_LABELS=1
    jq -e '.problem_type == "multi_label_classification"' out/config.json
    jq -e '.outputs.logits[0] as [$a, $b, $c] | ([-$a, $b, -$c] | map(exp + 1 | log) | add / 3) - .loss | fabs < 1e-5' first
    echo '[]' >out/modules.json
    assert_fails 1 "modules.json is another model's" checkpoint export -f folder model.h5 -o out
}
