#!/usr/bin/env bats
# The limits in pleat-model(5), extreme shapes, and memory that follows the batch.
load common
load trees

# capped MEGABYTES COMMAND...: with that much memory and ten seconds of processor time. Sanitizers need more of both.
capped() (
    [[ -n ${PLEAT_SANITIZED:-} ]] || ulimit -v $(($1 * 1024)) -t 10
    export PLEAT_MEMORY_MB=${PLEAT_MEMORY_MB:-$(($1 + 2000))}
    export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # running out of memory abandons what is held
    "${@:2}"
)

# run_model FILE: forward and backward on 16 numbers.
run_model() {
    seq 16 | parse-to-trace -m "$1" -f jsonl -o traces.h5 && checkpoint init traces.h5 -o start.h5 &&
        run-backward -j 1 -c start.h5 traces.h5 -o gradients.h5
}

repeated() {
    head -c "$1" /dev/zero | tr '\0' "$2"
}

@test "a small model that asks for too much is refused at once" {
    while IFS='|' read -r message model; do
        printf '%b\n' "$model" >greedy.pleat
        assert_fails 1 "$message" capped 500 run_model greedy.pleat
        [[ ! -e gradients.h5 ]]
    done <<'END'
more than 2^32 weights|param w[2 ** 16 + 1, 2 ** 16]\ndef main(x) { loss sum(w) }
may hold 2^28 numbers|cell f(x: []) { return sum(zeros(2 ** 14 + 1, 2 ** 14) + x) }\ndef main(x) { loss f(x) }
may hold 2^28 numbers|param b[]\ndef main(x) { loss sum(b + zeros(2 ** 40)) }
may hold 2^28 numbers|param a[2 ** 15, 1]\ndef main(x) { loss sum(a @ transpose(a)) }
out of memory|cell f(x: []) { return zeros(2 ** 11, 2 ** 11) + x }\ndef main(x) { for i in range(999) { loss sum(f(x + 16 * i)) } }
is too large|param b[]\ndef main(x) { loss sum(top(9999, [b], [b + zeros(2 ** 11, 2 ** 11)])[5]) }
1048576|param b[]\ndef main(x) { loss top(2 ** 20 + 1, [b], [b])[0] }
at most 4 axes|param b[]\ndef main(x) { loss sum(reshape(b, 1, 1, 1, 1, 1)) }
500000 steps|cell f(x: []) { return sum(concat([x] * 10 ** 9)) }\ndef main(x) { loss f(x) }
500000 steps|cell f(x: []) { while true { x = x + 1 }; return x }\ndef main(x) { loss f(x) }
500000 steps|param b[]\ndef main(x) { loss sum(max(b + zeros(2 ** 24, 2), axis=1)) }
more than 4 GiB|def main(x) { output n = len([0] * 10 ** 12) }
more than 4 GiB|def main(x) { output n = len(range(10 ** 15)) }
2000000|def main(x) { return main(x) + 1 }
--max-pauses|param b[]\ndef main(x) { while b * x < 1 { x += 1 } }
END
}

@test "an endless loop over long strings ends soon, with its line" {
    [[ -z ${PLEAT_SANITIZED:-} ]] || skip "the sanitizers check every byte at each comparison"
    printf '%s\n' 'def main(x) { s = "ab" * 10 ** 6; t = "ba" * 10 ** 6' 'while s != t { } }' >endless.pleat
    assert_fails 1 'endless.pleat:2:' capped 100 run_model endless.pleat
    grep '500000000 steps' .stderr
}

@test "a run that would outgrow the memory that is there ends with a message, though the system would grant it" {
    while read -r model; do
        printf '%b\n' "$model" >greedy.pleat
        PLEAT_MEMORY_MB=200 assert_fails 1 'out of memory' capped 9000 run_model greedy.pleat
        [[ ! -e gradients.h5 ]]
    done <<'END'
param w[2 ** 13, 2 ** 13]\ndef main(x) { loss sum(w) }
param b[]\ndef main(x) { loss sum(tanh(b + x + zeros(2 ** 26))) }
def main(x) { s = "ab"; while true { s = s + s } }
END
    printf 'param w[2 ** 10, 2 ** 10]\ndef main(x) { loss sum(w) }\n' >modest.pleat
    PLEAT_MEMORY_MB=200 run_model modest.pleat
}

@test "a small file cannot claim much memory by its counts, its compression or its strings" {
    cp "$ROOT"/tests/format-1/{checkpoint,traces}.h5 .
    while IFS='|' read -r message code; do
        cp traces.h5 bad.h5
        in_h5 bad.h5 "$code"
        assert_fails 1 "$message" capped 200 run-backward -j 1 -c checkpoint.h5 --input-grads bad.h5 -o gradients.h5
    done <<'END'
too many unused numbers|f['fields/values'][0, 1:] = 2**31 - 100, 0
far more than the file holds|replace('numbers/values', (2**27,), 'f4', compression='gzip', chunks=(2**20,))
compressed twice|p = h5py.h5p.create(h5py.h5p.DATASET_CREATE); p.set_deflate(); f.create_dataset('x', (2,), 'i8', dcpl=p, compression=9)
END
    # Each string of the vocabulary refers to its first, which is long.
    in_h5 checkpoint.h5 "
words = replace('vocab/words', data=['w' * 10**5] + ['w'] * 9999, dtype=h5py.string_dtype())
f.flush()
with open(f.filename, 'r+b') as raw:
    raw.seek(words.id.get_offset())
    raw.write(raw.read(16) * 9999)"
    assert_fails 1 'more bytes than the file holds' capped 200 checkpoint info checkpoint.h5
}

@test "text that is too long or too deep is refused at once" {
    { echo 'def main(x) { loss x }' && repeated 4200000 '#'; } >long.pleat
    assert_fails 1 "too large to be a model's text" capped 100 run_model long.pleat
    { printf 'def main(x) { loss ' && repeated 1000000 '('; } >deep.pleat
    assert_fails 1 'nested more than 256 deep' capped 500 run_model deep.pleat
    echo 'def main(x) { loss 0 }' >any.pleat
    { repeated 1000000 '[' && repeated 1000000 ']'; } >deep.jsonl
    assert_fails 1 'deep.jsonl:1: JSON may nest only 2048 deep' capped 100 parse-to-trace -j 1 -m any.pleat -f jsonl deep.jsonl
}

@test "a checkpoint whose model declares more than the file holds takes no memory for it" {
    [[ -z ${PLEAT_SANITIZED:-} ]] || skip "the sanitizers have an allocator of their own"
    cp "$ROOT/tests/format-1/checkpoint.h5" .
    "$PYTHON" - <<'END'
import h5py, resource, subprocess
with h5py.File("checkpoint.h5", "r+") as file:
    model = file.attrs["model"]
    file.attrs["model"] = (model if isinstance(model, str) else model.decode()).replace("H = 2", "H = 20000")
done = subprocess.run(["checkpoint", "info", "checkpoint.h5"], capture_output=True)
assert done.returncode == 1 and b"checkpoint.h5" in done.stderr, done
assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 200_000  # kilobytes, of the 3 GB declared
END
}

@test "one model takes nodes with 0, 1, 2 or 500 children, and a late batch far larger than the first" {
    cat >count.pleat <<'EOF'
input jsonl
param w[1] = constant(2)
cell node(x: [], below: [1]) { return w * x + below }
def main(n) { loss sum(node(1, sum([node(i, sum([])) for i in range(n)]))) }
EOF
    printf '%s\n' 0 1 2 500 4000 | parse-to-trace -m count.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    # The loss is w (1 + n (n - 1) / 2).
    assert_close 0 <(run-forward -c start.h5 -b 1 --json traces.h5 | jq .loss) 2 2 4 249502 15996002
    run-backward -c start.h5 -b 1 traces.h5 -o gradients.h5
    assert_close 0 <(dataset gradients.h5 grads/w) $((1 + 1 + 2 + 124751 + 7998001))
}

@test "thousands of batches of unlike trees pass through in less memory than their traces take" {
    start_treelstm 100 -D H=2 -D E=2
    random_trees 2 1000 >trees.txt
    local copies=() count=60
    [[ -z ${PLEAT_SANITIZED:-} ]] || count=8
    while ((${#copies[@]} < count)); do copies+=(trees.txt); done
    capped 60 parse-to-trace -c start.h5 "${copies[@]}" | capped 60 schedule -b 7 |
        capped 60 run-backward -j 1 -c start.h5 -o all.h5
    parse-to-trace -c start.h5 trees.txt | run-backward -c start.h5 -o once.h5
    # shellcheck disable=SC2046
    assert_close 1e-3 <(dataset all.h5 grads/out_b) $(dataset once.h5 grads/out_b | xargs -n 1 | awk "{ print \$1 * $count }")
}

@test "sequences of lengths 0, 3 and 2 give three results, the first from its initial state" {
    echo 'input jsonl
        cell step(h: [], x: []) { return 2 * h + x }
        def main(e) { h = e.h0; for x in e.xs { h = step(h, x) }; output h = h }' >m.pleat
    printf '{"h0": %s, "xs": [%s]}\n' 7 '' 1 1,2,3 0 5,6 | parse-to-trace -m m.pleat -o traces.h5
    checkpoint init traces.h5 -o start.h5
    assert_close 0 <(run-forward -c start.h5 --json traces.h5 | jq '.outputs.h[]') 7 19 16
}

@test "graphs without edges, labelled 1 to 6, have six classes, finite gradients and none for their neighbours" {
    mkdir set
    : >set/T_A.txt
    seq 6 | tee set/T_graph_{indicator,labels}.txt >set/T_node_labels.txt
    parse-to-trace -m graph-conv -D H=4 set -o traces.h5
    checkpoint init traces.h5 -o start.h5
    [[ $(inspect --tensor classes start.h5 | xargs) == '1 2 3 4 5 6' ]]
    run-backward -c start.h5 --check traces.h5 -o gradients.h5
    [[ $(dataset gradients.h5 grads/near_w | xargs -n 1 | uniq) == 0 ]]
}

@test "a million words and ten million edges train, and a graph past the limit is refused" {
    [[ -z ${PLEAT_SANITIZED:-} ]] || skip "the plain build's run is long enough"
    echo 'vocab words
        param embed[words, 1] = ones
        def main(n) {
            collect(words, [str(i) for i in range(n)])
            hs = [embed[str(i)] for i in range(1000)] * 10
            loss sum(sum([sum(hs) for i in range(1000)]))
        }' >m.pleat
    echo 1000000 | capped 1000 parse-to-trace -m m.pleat -f jsonl -o traces.h5
    capped 1000 checkpoint init traces.h5 -o start.h5
    capped 1000 train -q -j 1 -c start.h5 --optimizer sgd --lr 1 traces.h5 -o model.h5
    checkpoint info model.h5 | grep 'words: 1000001 entries'
    # Each of the thousand words in use is at the end of 10,000 edges.
    in_h5 model.h5 "assert dict(zip(*np.unique(f['params/embed'], return_counts=True))) == {-9999: 1000, 1: 999001}"

    mkdir set
    : >set/T_A.txt
    printf '%s\n' $((2 ** 31)) 1 >set/T_graph_indicator.txt
    assert_fails 1 'T_graph_indicator.txt:1: too many graphs' capped 100 parse-to-trace -f tu --dump set
}

@test "a layer of the HM-LSTM that only copies its state costs no product" {
    flops() {
        echo 'to be, or not to be' | parse-to-trace -m hm-lstm -D H=32 -D BOUNDARY_BIAS=-50 -D SKIP="$1" -o traces.h5
        checkpoint init traces.h5 | profile -c - --forward --json traces.h5 | jq '[.cells[].forward.flops] | add'
    }
    # With no boundaries, the upper two layers leave out four products of 129 by 32 for each of some 18 characters.
    (($(flops 0) - $(flops 1) >= 18 * 4 * 2 * 129 * 32))
}
