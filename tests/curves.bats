#!/usr/bin/env bats
# inspect --html.
load common

@test "each log's curves are drawn to one scale, and names stay text" {
    cat >'<a>.jsonl' <<'END'
{"epoch":1,"steps":10,"lr":0.5,"loss":5,"metrics":{"<b>'":1},"valid":{"loss":4,"metrics":{"<b>'":null}},"best":true}

{"epoch":2,"steps":20,"lr":0.5,"loss":1,"metrics":{"<b>'":2},"valid":{"loss":4.5}}
END
    seq 2000 | jq -c '{epoch: 1, steps: (. / 50), progress: 0.5, loss: 3}' >long.jsonl
    inspect --html '<a>.jsonl' long.jsonl -o page.html
    run ! grep -E '<a>|<b>|<script|nan|inf' page.html
    [[ $(grep -o '<h2>[^<]*' page.html | xargs -d '\n') == '<h2>loss <h2>&#60;b&#62;&#39; <h2>learning rate' ]]
    # The loss's plot is 448 by 220, for steps 0 to 40 and values 0.8 to 5.2.
    sed -n '/id=plot0/,/<\/svg>/p' page.html >loss
    grep -qF "'train c0'><polyline points='112.0,10.0 224.0,210.0 '" loss
    grep -q "'valid c0'.*points='112.0,60.0 224.0,35.0 '" loss
    grep -qF '<title>best, step 10: 4<' loss
    [[ $(grep "'train c1'" loss | grep -o ',110.0 ' | wc -l) == 500 ]]
}

@test "what is not a log is refused with its place" {
    printf '{"steps": 1}\n{"id": 2}\n' >other.jsonl
    assert_fails 1 'other.jsonl:2: this has no "steps"' inspect --html other.jsonl
    assert_fails 1 "the log is empty" inspect --html /dev/null
}
