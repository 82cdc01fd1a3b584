load common
load checkpoints

# vocabulary DECLARATION TEXT [STATEMENT]: the entries that a model with that declaration gets from the text.
vocabulary() {
    cat >count.pleat <<EOF
input text
$1
param embed[words, 1]
cell score(word: words) { return sum(embed[word]) }
def main(line) {
    for word in line.tokens {
        loss score(word)
        ${3:-}
    }
}
EOF
    printf '%b' "$2" | parse-to-trace -m count.pleat | checkpoint init -o counted.h5
    dataset counted.h5 /vocab/words | tr -d '"'
}

@test "init orders entries by count and then by bytes, and keeps to min, max and with" {
    text='d b <unk> c\nc a b c\n'
    [[ $(vocabulary 'vocab words' "$text") == '<unk> c b a d' ]]
    [[ $(vocabulary 'vocab words closed' "$text") == 'c b <unk> a d' ]]
    [[ $(vocabulary 'vocab words min 2' "$text") == '<unk> c b' ]]
    [[ $(vocabulary 'vocab words max 4 with "</s>", "d"' "$text") == '<unk> c d </s>' ]]
}

@test "init counts past an example's reads, and what it collects" {
    [[ $(vocabulary 'vocab words' 'a b\nc d\nc e\n' 'n = int(score(word))') == '<unk> c a b d e' ]]
    [[ $(vocabulary 'vocab words' 'a b\n' $'collect(words, line.tokens)\nn = int(score(word))') == '<unk> a b' ]]
}

@test "init repeats its bytes for a seed, joins files, and refuses to mix models" {
    start lookup - <<<'a b'
    checkpoint init traces.h5 -o again.h5
    cmp start.h5 again.h5
    checkpoint init --seed 1 traces.h5 | assert_fails 1 differ checkpoint diff start.h5 -
    parse-to-trace -c start.h5 <<<'c b' | checkpoint init traces.h5 - -o both.h5
    [[ $(dataset both.h5 /vocab/words) == '"<unk>" "b" "a" "c"' ]]
    parse-to-trace -m "$ROOT/tests/models/lookup.pleat" -D E=3 <<<'c' -o other.h5
    assert_fails 1 E checkpoint init traces.h5 other.h5
    assert_fails 1 'not traces' checkpoint init start.h5
}

@test "first weights have the declared spread" {
    start lookup - -D E=50 < <(seq 996)
    checkpoint info --json start.h5 | jq '.params | .embed.rms, .out.rms * 10, .bias.rms' >spread
    # uniform(1) has 1 / sqrt(3), and Glorot has sqrt(2 / (3 + 997)).
    assert_close 0.015 spread 0.57735 0.44721 0
}

@test "every optimiser gives PyTorch's weights, with its settings given once" {
    start fit "$ROOT/tests/pytorch/fit.jsonl"
    while IFS=: read -r options expected; do
        echo "options: $options"
        read -ra settings <<<"$options"
        cp start.h5 now.h5
        for _ in 1 2 3; do
            run-backward -c now.h5 traces.h5 | checkpoint apply -c now.h5 "${settings[@]}" -o now.h5
            settings=()
        done
        assert_dataset now.h5 /params/w "$expected"
    done <"$ROOT/tests/pytorch/fit-weights.txt"
}

@test "apply sums files, divides by their examples, and leaves unused rows and parameters alone" {
    start lookup - <<<'a b c'
    in_h5 start.h5 'f["params/embed"][:] = 1'
    parse-to-trace -c start.h5 <<<$'a a\nb\nb' | run-backward -c start.h5 -o first.h5
    parse-to-trace -c start.h5 <<<'a' | run-backward -c start.h5 |
        checkpoint apply -c start.h5 --optimizer sgd --lr 0.1 --weight-decay 0.5 first.h5 - -o next.h5
    # Each use adds 2 to the gradient: 1 - 0.1 * (3 * 2 / 4 + 0.5) for a, and 1 - 0.1 * (2 * 2 / 4 + 0.5) for b.
    assert_dataset next.h5 /params/embed 1 1 0.8 0.8 0.85 0.85 1 1
    [[ $(dataset next.h5 /params/out) == "$(dataset start.h5 /params/out)" ]]
}

@test "settings are stored, and repeating them changes nothing" {
    start lookup - <<<'a b'
    settings=(--optimizer rmsprop --momentum 0.5 --schedule linear:4 --warmup 2 --freeze 'o*' --param-lr embed=0.5)
    run-backward -c start.h5 traces.h5 -o grads.h5
    checkpoint apply -c start.h5 "${settings[@]}" grads.h5 -o one.h5
    checkpoint apply -c one.h5 "${settings[@]}" grads.h5 -o repeated.h5
    checkpoint apply -c - grads.h5 -o stored.h5 < <(checkpoint apply -c start.h5 "${settings[@]}" grads.h5)
    checkpoint diff --state repeated.h5 stored.h5
    checkpoint info --json stored.h5 | jq -e '.steps == 2 and .settings.optimizer == "rmsprop" and .rate == 0.005 and
        .params.embed.rate == 0.25 and .params.out.frozen and .vocabs.words == 3 and .constants.E == 2'
    checkpoint info stored.h5 | grep -F -- '--schedule linear:4:0 --param-lr embed=0.5 --freeze out'
}

@test "apply refuses bad settings and gradients, and writes nothing" {
    start lookup - <<<'a b'
    run-backward -c start.h5 traces.h5 -o grads.h5
    apply=(checkpoint apply -c start.h5 -o next.h5)
    assert_fails 2 "--lr: 'fast' is not" "${apply[@]}" --lr fast grads.h5
    assert_fails 2 '--momentum: adam has no such setting' "${apply[@]}" --momentum 0.9 grads.h5
    assert_fails 2 'is not step:SPAN:FACTOR' "${apply[@]}" --schedule step:3 grads.h5
    assert_fails 2 "no parameter matches 'emb'" "${apply[@]}" --freeze emb grads.h5
    parse-to-trace -c start.h5 <<<'x y' | checkpoint init -o other.h5
    assert_fails 1 'other vocabularies' checkpoint apply -c other.h5 grads.h5
    in_h5 grads.h5 'f["grads/embed"][0, 0] = np.inf'
    assert_fails 1 'step 1: the gradient of embed is not finite' "${apply[@]}" grads.h5
    in_h5 grads.h5 'f["grad_rows/embed"][0] = 3'
    assert_fails 1 '/grad_rows/embed has row 3' "${apply[@]}" grads.h5
    in_h5 grads.h5 'f["loss"][0] = np.nan'
    assert_fails 1 'step 1: the loss of example 0 is not finite' "${apply[@]}" grads.h5
    [[ ! -e next.h5 ]]
}

@test "a checkpoint survives edits by h5py, and wrong ones are named" {
    start lookup - <<<'a'
    in_h5 start.h5 'del f["params/embed"], f["vocab/words"]; f["params/embed"] = [[0.0, 1], [2, 3]]; f["vocab/words"] = ["<unk>", "é"]'
    [[ $(checkpoint export -f glove start.h5) == $'<unk> 0 1\né 2 3' ]]
    in_h5 start.h5 'del f["params/bias"]; f["params/bias"] = np.zeros((3, 1), "f4")'
    assert_fails 1 'start.h5: /params/bias has the shape [3, 1], but the model needs [3]' checkpoint info start.h5
    in_h5 start.h5 'f["vocab/words"][1] = "<unk>"'
    assert_fails 1 "/vocab/words has '<unk>' twice" checkpoint info start.h5
}

@test "diff measures and average takes the mean" {
    start lookup - <<<'a'
    cp start.h5 moved.h5
    in_h5 moved.h5 'f["params/bias"][:] = [0, 3, -1.5]'
    run -1 checkpoint diff --tolerance 2.9 start.h5 moved.h5
    [[ $output == *'embed: equal'*'bias: 2 of 3 differ, by at most 3,'* ]]
    checkpoint diff --tolerance 3 start.h5 moved.h5
    checkpoint average start.h5 moved.h5 start.h5 -o mean.h5
    assert_dataset mean.h5 /params/bias 0 1 -0.5

    in_h5 moved.h5 'f["vocab/words"][1] = "b"'
    assert_fails 1 differ checkpoint diff --tolerance 9 start.h5 moved.h5
    assert_fails 1 'the vocabulary words differs' checkpoint average start.h5 moved.h5
    in_h5 mean.h5 'f["params/bias"][0] = np.nan'
    assert_fails 1 differ checkpoint diff --tolerance 9 start.h5 mean.h5
    assert_fails 1 'bias has a weight that is not finite' checkpoint average start.h5 mean.h5
}
