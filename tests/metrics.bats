#!/usr/bin/env bats
# Metrics that are not means.
load common
load ranks

# The expected values are scikit-learn's and SciPy's for these nine examples.
start_scores() {
    cat >scores.pleat <<'END'
input jsonl
const SCALE = 100
param w[] = ones
def main(e) {
    y = w * e.y
    loss (y - e.t) ** 2
    metric accuracy = e.guess == e.class
    metric rmse = sqrt(average((y - e.t) ** 2))
    metric perplexity = exp(average(y))
    metric f1 = SCALE * 2 * total((y > 0.5) * e.label) / total((y > 0.5) + e.label)
    metric r = correlation(y + 4096, e.t)
    metric rho = rank_correlation(y, e.t)
    metric auc = roc_auc(e.label, float(y) if e.class == 1 else y)
    metric macro = macro_f1(e.class, e.guess)
}
END
    printf '{"y": %s, "t": %s, "label": %s, "class": %s, "guess": %s}\n' \
        0.25 0.5 0 0 0 0.75 1 1 1 1 0.5 0 1 2 1 0.5 0.25 0 1 1 1.5 2 1 0 3 \
        -1 0.5 0 2 2 0.75 0.75 0 0 0 0.125 -1 1 1 0 2 1 1 2 2 >data.jsonl
    parse-to-trace -m scores.pleat data.jsonl -o data.h5
    checkpoint init data.h5 -o start.h5
}
expected=(0.6666667 0.7603453 1.817064 66.66667 0.5325873 0.7584746 0.75 0.5333333)

@test "scores are those of the whole data set, in any batches" {
    start_scores
    for size in 1 4 64; do
        assert_close 1e-6 <(run-forward -c start.h5 -b "$size" --summary data.h5 | jq '.metrics[]') "${expected[@]}"
    done
}

@test "scores are those of the whole data set on several ranks, in training and in validation" {
    need_mpirun
    start_scores
    mpirun -n 2 train -q -c start.h5 -b 4 --optimizer sgd --lr 1e-20 --valid data.h5 --log log data.h5 -o m.h5 </dev/null
    assert_close 1e-6 <(jq '.metrics[], .valid.metrics[]' log) "${expected[@]}" "${expected[@]}"
}

@test "a score chooses the best epoch, and runs patience out" {
    start_scores
    echo '{"y": 1, "t": 0.9, "label": 0, "class": 0, "guess": 0}' | parse-to-trace -c start.h5 -o valid.h5
    # The loss has the slope (2 / 9) (8.953125 w - 5.9375), so w goes 0.933, 0.879, 0.836, 0.802.
    train -q -c start.h5 --epochs 9 --optimizer sgd --lr 0.1 --valid valid.h5 --monitor min:rmse --patience 2 \
        --best best.h5 --log log data.h5 -o m.h5
    [[ $(jq -sc 'map(.best)' log) == '[true,true,null,null]' ]]
    assert_close 1e-5 <(dataset best.h5 params/w) 0.879305
}

@test "a formula that cannot be worked out for a data set is refused with its place" {
    local body message
    while IFS='|' read -r body message; do
        printf 'input jsonl\ndef main(x) {\n%s\n}\n' "$body" >bad.pleat
        assert_fails 1 "$message" parse-to-trace -m bad.pleat /dev/null -o bad.h5
        assert_fails 1 bad.pleat:3 parse-to-trace -m bad.pleat /dev/null -o bad.h5
    done <<'END'
metric m = total(x) / x|'x' must stand inside total()
metric m = total(x - average(x))|cannot stand inside total()
metric m = roc_auc(x)|expected roc_auc(label, score)
metric m = relu(total(x))|relu()
metric m = total(x); metric m = x|the same formula
END
}

@test "a model's own def hides an aggregate" {
    printf 'input jsonl\ndef total(xs) { return sum(xs) }\ndef main(x) { metric m = total(x) }\n' >own.pleat
    printf '[1, 2]\n[5]\n' | parse-to-trace -m own.pleat -o data.h5
    checkpoint init data.h5 | run-forward -c - --summary data.h5 | jq -e '.metrics.m == 4'
}

@test "a run whose monitored value is never finite has no best checkpoint, and says so" {
    start_scores
    jq -c 'select(.label == 1)' data.jsonl | parse-to-trace -c start.h5 -o valid.h5
    assert_fails 1 'there is no best checkpoint' train -c start.h5 --valid valid.h5 --monitor auc --best best.h5 data.h5 -o m.h5
}
