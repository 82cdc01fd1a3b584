#!/usr/bin/env bats
# A backward pass with no seeds once added 0 to a null pointer. Of the sanitizers only clang's sees that, so
# scripts/fuzz starts from such a model too.
load common

@test "a batch without a loss has gradients of zero, and does not disturb the next" {
    printf 'input jsonl\nparam w[2] = ones\ndef main(e) {\n output y = w * e\n if e > 0 { loss sum(w * e) }\n}\n' >m.pleat
    echo 0 | parse-to-trace -m m.pleat -o none.h5
    checkpoint init none.h5 -o model.h5
    run-backward -c model.h5 none.h5 -o gradients.h5
    [[ $(dataset gradients.h5 /grads/w) == '0 0' && $(dataset gradients.h5 /grad_unused) == '"w"' ]]
    printf '%s\n' 0 3 0 | parse-to-trace -m m.pleat | run-backward -b 1 -c model.h5 -o gradients.h5
    [[ $(dataset gradients.h5 /grads/w) == '3 3' ]]
}
