#!/usr/bin/env bats
# Random models on random examples. To try more: PATH=$PWD/bin:$PATH /usr/bin/python3 tests/random/check.py 1 1000
load common

@test "random models give the same bits however they are batched, and NumPy's values and gradients" {
    "$PYTHON" -B "$ROOT/tests/random/check.py" 1 $((${PLEAT_SANITIZED:-0} ? 8 : 20))
    "$PYTHON" -B "$ROOT/tests/random/check.py" 3096 3096 # threads split a call just short of a whole tile
}
