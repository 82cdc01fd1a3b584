#!/usr/bin/env bats
# train under mpirun, with all the ranks on this machine.
load common
load ranks
load trees

# on RANKS OPTION...
on() {
    mpirun -n "$1" train -q "${@:2}" </dev/null
}

# start_long_run RANKS OPTION...: sets `job` once an epoch has ended. Rank R's process is in the file pid.R.
start_long_run() {
    rm -f log.jsonl stopped.h5
    # shellcheck disable=SC2016
    mpirun -n "$1" sh -c 'echo $$ >pid.${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; exec train "$@"' - \
        -q -c start.h5 --epochs 1000000 --log log.jsonl "${@:2}" -o stopped.h5 </dev/null 2>stopped.log 3>&- &
    job=$!
    until [[ -s log.jsonl ]]; do
        kill -0 "$job"
        sleep 0.01
    done
}

job_fails() {
    local status=0
    wait "$job" || status=$?
    job=
    ((status))
}

teardown() {
    [[ ! ${job:-} ]] || kill "$job"
}

# resumes RANKS OPTION...: finishing the stopped epoch gives what one unbroken process does.
resumes() {
    on "$1" -c stopped.h5 trees.h5 -o resumed.h5
    train -q -c start.h5 --epochs "$(checkpoint info --json resumed.h5 | jq .epochs)" "${@:2}" -o unbroken.h5
    checkpoint diff --tolerance 1e-4 unbroken.h5 resumed.h5
}

# A loss of (table[row] - 1)^2 / divisor, for each pair of arguments.
start_table() {
    cat >table.pleat <<'END'
input jsonl
param table[1000, 8] = zeros
cell cost(row: [], divisor: []) {
    miss = table[int(row)] - 1
    return sum(miss * miss) / divisor
}
def main(example) { loss cost(example.row, example.divisor) }
END
    printf '{"row": %s, "divisor": %s}\n' "$@" | parse-to-trace -m table.pleat -o table.h5
    checkpoint init table.h5 -o start.h5
}

@test "3 ranks give one process's weights and log, with dropout and with a rank left idle, and repeat their bits" {
    need_mpirun
    start_treelstm 41 -D DROPOUT=0.3
    local options=(-c start.h5 --epochs 2 -b 13 --optimizer adagrad --lr 0.05 --clip 1 --valid trees.h5 trees.h5)
    train -q "${options[@]}" --log one.jsonl -o one.h5
    mpirun -n 3 train "${options[@]}" --log three.jsonl -o three.h5 2>messages </dev/null
    checkpoint diff --tolerance 1e-4 one.h5 three.h5
    [[ $(grep -c epoch messages) == 2 ]]
    local figures='.steps, .examples, (.examples_by_rank | add), .loss, .metrics[], .valid.examples, .valid.loss'
    assert_close 1e-4 <(jq "$figures" three.jsonl) "$(jq "$figures" one.jsonl)"
    jq -se 'all(.examples_by_rank | length == 3 and min > 0)' three.jsonl
    on 3 "${options[@]}" -o again.h5
    cmp three.h5 again.h5
}

@test "a batch is shared by work, also when it comes as a plan" {
    need_mpirun
    start_treelstm 1
    printf '%s\n' '(1 w1)' '(1 (2 (2 w1) (3 w2)) (2 (0 w3) (1 w4)))' '(2 w2)' '(3 w3)' '(4 w4)' |
        parse-to-trace -c start.h5 | schedule -o plans.h5
    on 2 -c start.h5 --no-shuffle --optimizer sgd --log log.jsonl plans.h5 -o two.h5
    jq -e '.examples_by_rank == [1, 4]' log.jsonl
    train -q -c start.h5 --no-shuffle --optimizer sgd plans.h5 -o one.h5
    checkpoint diff --tolerance 1e-6 one.h5 two.h5
}

@test "the work of a call with free sizes is its rows" {
    need_mpirun
    printf 'input jsonl\nparam w[]\ncell f[n](x: [n]) { return sum((w - x) ** 2) }\ndef main(x) { loss f(x) }\n' >rows.pleat
    printf '%s\n' 5 5 1000 5 5 | jq -c '[range(.)]' | parse-to-trace -m rows.pleat -o rows.h5
    checkpoint init rows.h5 -o start.h5
    on 2 -c start.h5 --log log.jsonl rows.h5 -o two.h5
    jq -e '.examples_by_rank == [1, 4]' log.jsonl
}

@test "only the rows in use are exchanged" {
    need_mpirun
    start_table 0 1 2 1 2 1 0 1
    on 2 -c start.h5 --no-shuffle --optimizer sgd --lr 0.25 --log log.jsonl table.h5 -o model.h5
    # Two of four examples give each of these rows a slope of -2.
    assert_close 0 <(dataset model.h5 params/table | cut -d' ' -f1,9,17) 0.25 0 0.25
    jq -e '.bytes_per_step | . >= 2 * 8 * 4 and . < 3 * 8 * 4' log.jsonl
}

@test "ranks whose examples pause, and end after different numbers of truncations, take the same steps" {
    need_mpirun
    printf '%s\n' 30 2 13 0 7 21 | parse-to-trace -m "$ROOT/tests/models/truncating.pleat" -D GAP=1 -o long.h5
    checkpoint init long.h5 -o start.h5
    train -q -c start.h5 -b 4 --epochs 2 --lr 0.01 --log one.jsonl long.h5 -o one.h5
    on 3 -c start.h5 -b 4 --epochs 2 --lr 0.01 --log three.jsonl long.h5 -o three.h5
    assert_close 1e-4 <(jq '.steps, .loss' three.jsonl) "$(jq '.steps, .loss' one.jsonl)"
    checkpoint diff --tolerance 1e-4 one.h5 three.h5
}

@test "one rank's bad example or infinite loss ends the job with one message and the last good weights" {
    need_mpirun
    for bad in "1 0" "1000 1"; do
        # shellcheck disable=SC2086
        start_table 0 1 0 1 $bad 0 1
        rm -f model.h5.last-good
        run -1 on 2 -c start.h5 -b 2 --no-shuffle --optimizer sgd --lr 0.25 table.h5 -o model.h5
        [[ $(grep -c '^train:' <<<"$output") == 1 && $output == *"train: rank 1: "*":3"* && ! -e model.h5 ]]
        assert_close 0 <(dataset model.h5.last-good params/table | cut -d' ' -f1) 0.5
    done
}

@test "a pipe, and ranks that were given different jobs, are refused" {
    need_mpirun
    start_table 0 1
    assert_fails 1 "cannot share standard input" on 2 -c start.h5 -o model.h5
    assert_fails 1 "do not have the same" on 1 -c start.h5 table.h5 -o model.h5 : -n 1 train -c start.h5 --lr 1 table.h5 -o model.h5
    [[ ! -e model.h5 ]]
}

@test "without a working MPI, one of several ranks does not train, and a lone process does" {
    start_table 0 1
    touch broken.so
    export PLEAT_MPI=broken.so
    OMPI_COMM_WORLD_SIZE=2 assert_fails 1 "needs MPI" train -c start.h5 table.h5 -o model.h5
    PMI_SIZE=2 assert_fails 1 "needs MPI" train -c start.h5 table.h5 -o model.h5
    SLURM_STEP_NUM_TASKS=8 assert_fails 1 "needs MPI" train --mpi -c start.h5 table.h5 -o model.h5
    OMPI_COMM_WORLD_SIZE=2 assert_fails 2 "need -o FILE" train -c start.h5 table.h5
    [[ ! -e model.h5 ]]
    OMPI_COMM_WORLD_SIZE=1 train -c start.h5 table.h5 -o model.h5
    SLURM_STEP_NUM_TASKS=8 train -c start.h5 table.h5 >alone.h5
    SLURM_STEP_NUM_TASKS=8 PMI_SIZE=8 PMI_RANK=3 PMIX_RANK=3 train -c start.h5 table.h5 -o task.h5
    cmp model.h5 task.h5
}

@test "ranks that stop between two truncations go on exactly, on any number of them" {
    need_mpirun
    printf '%s\n' 30 2 13 0 7 21 | parse-to-trace -m "$ROOT/tests/models/truncating.pleat" -D GAP=1 -o long.h5
    checkpoint init long.h5 -o start.h5
    train -q -c start.h5 --lr 0.01 --log one.jsonl long.h5 -o one.h5
    # The best checkpoint is that of the only validation within the epoch, by when most examples have ended.
    on 3 -c start.h5 --lr 0.01 --valid long.h5 --valid-every 4 --best stopped.h5 --monitor max:loss long.h5 -o three.h5
    [[ $(checkpoint info --json stopped.h5 | jq .steps) == 4 ]]
    on 2 -c stopped.h5 --log two.jsonl long.h5 -o two.h5
    checkpoint diff --tolerance 1e-4 one.h5 two.h5
    assert_close 1e-4 <(jq '.steps, .examples, .loss' two.jsonl) "$(jq '.steps, .examples, .loss' one.jsonl)"
}

@test "SIGTERM to one rank stops them all, with a checkpoint that resumes" {
    need_mpirun
    start_treelstm 60 -D DROPOUT=0.3
    local options=(-b 6 --optimizer sgd --lr 0.001 trees.h5)
    start_long_run 2 "${options[@]}"
    kill -TERM "$(<pid.1)"
    job_fails
    grep -q "interrupted, and saved after step" stopped.log
    resumes 1 "${options[@]}"
}

@test "a killed rank, the first or another, ends the job with a checkpoint that resumes on other numbers of ranks" {
    need_mpirun
    [[ $(mpirun --version) == *"Open MPI"* ]] || skip "this launcher kills the other ranks without notice"
    start_treelstm 60 -D DROPOUT=0.3
    local options=(-b 6 --optimizer sgd --lr 0.001 trees.h5)
    for rank in 0 1; do
        OMPI_MCA_odls_base_sigkill_timeout=1 start_long_run 2 "${options[@]}"
        kill -KILL "$(<"pid.$rank")"
        job_fails
        resumes $((1 + 2 * rank)) "${options[@]}"
    done
}
