#!/usr/bin/env bats
# The Python package. PLEAT_TORCH_PYTHON names a Python that has PyTorch. tests/python/wheel tests the wheel.
load common

before_each() {
    [[ -e $BUILD/python/pleat/_native.abi3.so ]] || skip "the package is not in this build; see \`make python\`"
    export PYTHONPATH=$BUILD/python PYTHONDONTWRITEBYTECODE=1
}

@test "Python: the package does what the tools do, and bad input raises" {
    "$PYTHON" "$ROOT/tests/python/package.py"
}

@test "Python: a Module trains as the same model in PyTorch does" {
    [[ ${PLEAT_TORCH_PYTHON:-} ]] || skip "PLEAT_TORCH_PYTHON is not set"
    "$PLEAT_TORCH_PYTHON" "$ROOT/tests/python/in_torch.py"
}
