#!/usr/bin/env bats
# What every tool promises about its files and streams.
load common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    printf '%s\n' '(1 (2 good) (3 café))' '(0 (1 (2 not) (3 good)) (2 film))' >trees.txt
    parse-to-trace -m treelstm -D E=4 -D H=3 trees.txt -o traces.h5
    checkpoint init --seed 1 traces.h5 -o model.h5
    yes '(1 (2 good) (3 film))' | head -n 20000 | parse-to-trace -c model.h5 -o many.h5
}

before_each() {
    cp "$BATS_FILE_TMPDIR"/{trees.txt,traces.h5,model.h5} .
    MANY=$BATS_FILE_TMPDIR/many.h5
}

# Starts parse-to-trace on a FIFO, and returns when it has read much and waits for more. It is $!, and 7 is its input.
start_writer() {
    mkfifo input
    parse-to-trace -m treelstm input "$@" 3>&- &
    exec 7>input
    awk 'BEGIN { while (n++ < 20000) print "(1 (2 good) (3 film))" }' >&7
}

@test "-o, >, an empty >> and a packed stream give the same bytes, at any time" {
    schedule "$MANY" -o a.h5
    schedule "$MANY" >b.h5
    schedule "$MANY" >>c.h5
    schedule "$MANY" | cat >saved
    inspect --pack saved | cat >d.h5
    schedule "$MANY" -o /dev/stdout >e.h5
    for copy in b c d e; do cmp a.h5 $copy.h5; done
    inspect --pack model.h5 | cmp - model.h5
    in_h5 a.h5 "f.visititems(lambda name, item: exit(name) if h5py.h5g.get_objinfo(item.id).mtime else None)"
}

@test "h5py and h5dump read a file whole, and find no data in a stream" {
    h5dump "$MANY" model.h5 >/dev/null
    in_h5 model.h5 "
assert f.attrs['kind'] == b'checkpoint'
assert sorted(f['vocab/words'].asstr()) == ['<unk>', 'café', 'film', 'good', 'not']
assert f['params/inner_w'].shape == (15, 6) and f['params/inner_w'].dtype == 'float32'
assert f['params/inner_w'].fletcher32 and f['vocab/words'].fletcher32"
    "$PYTHON" -c "import h5py; assert list(h5py.File('$MANY')['ids']) == list(range(20000))"
    schedule traces.h5 | cat >saved
    "$PYTHON" -c "import h5py; assert not list(h5py.File('saved'))"
}

@test "a file is read by name, from standard input and through a pipe" {
    inspect --json traces.h5 >expected
    inspect --json <traces.h5 | cmp - expected
    inspect --json <(cat traces.h5) | cmp - expected
    assert_fails 1 'other data follows the end of the HDF5 file' inspect <(cat traces.h5 traces.h5)
    assert_fails 1 'other data follows the end of the stream' inspect <(schedule traces.h5 && schedule traces.h5)
}

@test "the wrong kind of input is named" {
    assert_fails 1 'trees.txt: it is text' schedule trees.txt
    assert_fails 1 'it is gzip data' schedule <(gzip <trees.txt)
    assert_fails 1 'standard input: it is empty' schedule </dev/null
    assert_fails 1 'model.h5: it holds a checkpoint, not traces' schedule model.h5
    assert_fails 1 'absent.h5: No such file' schedule absent.h5
    assert_fails 1 'Is a directory' schedule .
    "$PYTHON" -c "import h5py; h5py.File('other.h5', 'w').update(a=[1], b=[1, 2])"
    assert_fails 1 "other.h5: it is an HDF5 file, but not one of Pleat's" schedule other.h5
    in_h5 traces.h5 "f.attrs['pleat_format'] = 2"
    assert_fails 1 'it has format version 2, and this Pleat reads version 1' schedule traces.h5
}

@test "a flipped bit or a missing end is an error, and leaves no output" {
    schedule "$MANY" | cat >saved
    for whole in "$MANY" saved; do
        head -c -1 "$whole" >short
        assert_fails 1 'cut short' schedule short -o out.h5
        "$PYTHON" -c "b = bytearray(open('$whole', 'rb').read()); b[len(b) // 2] ^= 4; open('flipped', 'wb').write(b)"
        assert_fails 1 'damaged' schedule flipped -o out.h5
    done
    [[ ! -e out.h5 ]]
}

@test "damage to the index of a large group is an error" {
    in_h5 traces.h5 "f.update({str(i): [i] for i in range(70)})"
    "$PYTHON" -c "b = bytearray(open('traces.h5', 'rb').read()); b[b.index(b'BTLF') + 9] ^= 4; open('flipped', 'wb').write(b)"
    assert_fails 1 'damaged' inspect flipped
}

@test "a stage that fails makes every later stage fail" {
    echo '(1 (2 open)' >>trees.txt
    run bash -c 'parse-to-trace -m treelstm trees.txt | schedule | inspect --pack >out.h5; echo "${PIPESTATUS[*]}"'
    [[ ${lines[-1]} == '1 1 1' && $output == *'inspect: standard input: an earlier stage failed'* && ! -s out.h5 ]]
}

@test "an edit through h5py stays valid, in any type or storage" {
    inspect --json traces.h5 >expected
    in_h5 traces.h5 "
replace('ids', data=f['ids'][:].astype('float64'))
replace('calls/values', data=f['calls/values'][:].astype('>i2'), compression='gzip', shuffle=True)
replace('calls/offsets', data=f['calls/offsets'][:].astype('uint8'))
replace('literals/values', data=f['literals/values'][:], chunks=(2, 1), fletcher32=True)
f.attrs['kind'] = 'traces'
f['remark'] = 'mine'"
    inspect --json traces.h5 | cmp - expected

    in_h5 model.h5 "
f['params/out_b'][1] = 0.25
replace('params/leaf_b', data=np.arange(9.0))
replace('params/out_w', (5, 3), 'float16', fillvalue=0.5)
replace('vocab/words', data=['<unk>', 'a', 'thé', 'b c', ''])"
    checkpoint info model.h5
    [[ $(inspect --tensor out_b model.h5 | xargs) == '0 0.25 0 0 0' ]]
    [[ $(inspect --tensor leaf_b model.h5 | xargs) == '0 1 2 3 4 5 6 7 8' ]]
    [[ $(inspect --tensor out_w model.h5 | uniq) == '0.5 0.5 0.5' ]]
    [[ $(inspect --tensor words --json model.h5 | jq -sc) == '["<unk>","a","thé","b c",""]' ]]
}

@test "values that do not fit, and offsets that do not add up, are refused" {
    while IFS='|' read -r message code; do
        cp traces.h5 bad.h5
        in_h5 bad.h5 "$code"
        assert_fails 1 "$message" inspect bad.h5
    done <<'END'
/ids: row 1 holds 2.7, which does not fit int64|replace('ids', data=[0, 2.7])
which does not fit int32|replace('calls/values', data=f['calls/values'][:] + np.float64(2**40))
/ids: it holds text, not numbers|replace('ids', data=['a', 'b'])
/ids has 3 examples, but /calls has 2|replace('ids', data=[0, 1, 2])
/calls/offsets must rise from 0|f['calls/offsets'][1] = -5
/calls/offsets must rise from 0|f['calls/offsets'][2] = 2**40
/calls lacks its offsets|del f['calls/offsets']
END
    in_h5 model.h5 "replace('params/out_b', data=[0, 0, 1e300, 0, 0])"
    assert_fails 1 '/params/out_b: row 2 holds 1e+300, which does not fit float32' checkpoint info model.h5
}

@test "a file cannot reach other files, load code, or claim memory" {
    head -c 16 /dev/zero >elsewhere
    while IFS='|' read -r message code; do
        cp traces.h5 bad.h5
        in_h5 bad.h5 "$code"
        assert_fails 1 "$message" inspect bad.h5
    done <<'END'
external storage|replace('ids', (2,), 'int64', external='elsewhere')
a virtual dataset|v = h5py.VirtualLayout((2,), 'i8'); v[:] = h5py.VirtualSource('traces.h5', 'ids', (2,)); f.create_virtual_dataset('v', v)
/link is a soft or external link|f['link'] = h5py.ExternalLink('traces.h5', 'ids')
/link is a soft or external link|f['link'] = h5py.SoftLink('/ids')
filter plug-in 32000|replace('ids', data=[0, 1], compression='lzf')
far more than the file holds|replace('calls/values', (2**40, 2), 'int32', chunks=(8, 2))
far more than the file holds|f.create_dataset('thin', (2**50, 0), 'int32')
hold themselves|f['calls/loop'] = f['calls']
END
}

@test "HDF5 is not appended, nor written to a terminal" {
    echo precious >old
    assert_fails 1 'HDF5 cannot be appended' bash -c 'schedule traces.h5 >>old'
    [[ $(<old) == precious ]]
    run "$PYTHON" -c "import pty, subprocess; exit(subprocess.call(['schedule', 'traces.h5'], stdout=pty.openpty()[1]))"
    [[ $status == 1 && $output == *'not written to a terminal'* ]]
}

@test "-o may name an input, and keeps links and permissions" {
    mkdir far
    mv traces.h5 far/real.h5
    chmod 640 far/real.h5
    ln -s real.h5 far/link.h5
    schedule far/link.h5 -o far/link.h5
    [[ -L far/link.h5 && $(stat -c %a far/real.h5) == 640 ]]
    [[ $(inspect --summary --json far/real.h5 | jq -r .kind) == plans ]]
    ln -s new.h5 far/dangling.h5
    (umask 077 && schedule far/real.h5 -o far/dangling.h5)
    [[ -L far/dangling.h5 && $(stat -c %a far/new.h5) == 600 ]]
    assert_fails 1 'cannot write far: Is a directory' schedule far/real.h5 -o far
    assert_fails 1 'cannot write absent/x.h5: No such file' schedule far/real.h5 -o absent/x.h5
}

@test "a FIFO or a device receives the stream, and stays what it is" {
    mkfifo fifo
    schedule traces.h5 -o fifo 3>&- &
    [[ $(inspect --summary --json fifo | jq -c '[.container, .examples]') == '["stream",2]' ]]
    wait $!
    schedule traces.h5 -o /dev/null
    [[ -p fifo && -c /dev/null ]]
}

@test "a full disk is a clean failure that harms nothing" {
    assert_fails 1 'cannot write /dev/full: No space left' schedule traces.h5 -o /dev/full
    assert_fails 1 'cannot write standard output: No space left' bash -c 'inspect traces.h5 >/dev/full'
    mkdir out
    cp traces.h5 out/old.h5
    for blocks in 1 300; do
        run bash -c "ulimit -f $blocks; schedule '$MANY' -o out/old.h5"
        [[ $status == 1 && $output == 'schedule: cannot write out/old.h5: File too large' ]]
        assert_fails 1 'File too large' bash -c "ulimit -f $blocks; schedule '$MANY' >redirected.h5"
        [[ ! -s redirected.h5 ]]
    done
    cmp traces.h5 out/old.h5
    [[ $(ls -A out) == old.h5 ]]
}

@test "a closed pipe ends a tool quietly" {
    run bash -c "schedule '$MANY' | head -c 1 >/dev/null; inspect --json '$MANY' | head -n 1 >/dev/null"
    [[ ! $output ]]
}

@test "a killed tool leaves the old file, and no litter" {
    mkdir out
    "$PYTHON" -c "import os; os.open('out', os.O_TMPFILE | os.O_RDWR)" || skip 'this file system has no unnamed files'
    cp traces.h5 out/old.h5
    start_writer -o out/old.h5
    kill -KILL $!
    wait $! || true
    cmp traces.h5 out/old.h5
    [[ $(ls -A out) == old.h5 ]]
}

@test "a tool killed while it writes to > FILE leaves nothing that opens" {
    start_writer >part.h5
    kill -KILL $!
    wait $! || true
    [[ -s part.h5 ]]
    assert_fails 1 'never finished' inspect part.h5
    run ! h5ls part.h5
}

@test "of two writers of one file, the last to finish wins whole" {
    start_writer -o out.h5
    parse-to-trace -m treelstm trees.txt -o out.h5
    [[ $(inspect --summary --json out.h5 | jq .examples) == 2 ]]
    exec 7>&-
    wait $!
    [[ $(inspect --summary --json out.h5 | jq .examples) == 20000 ]]
}
