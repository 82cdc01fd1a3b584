"""What tests/cells.bats computes. A case is an expression that Python reads too, or a pair: Pleat's and NumPy's."""

Case = str | tuple[str, str]

# The variables that a case may use. p is positive, and k is a whole number from 0 to 2.
SHAPES = {"s": [], "t": [], "x": [3], "y": [3], "p": [3], "z": [4], "m": [3, 4], "n": [4, 2], "c": [2, 3, 4]}

# fmt: off
EXPRESSIONS: list[Case] = [
    # Operators and broadcasting
    "x + y", "x - y", "x * y", "x / p", "-x", "p ** y", "x ** 2", "x ** 3", "2 ** x", "p ** -0.5", "x // 0.3",
    "x % 0.3", "x % -p", "s * x", "1 - s / p", "m + z", "m * x[:, null]", "x[:, null] - z", "c / p[:, null] + z",
    "x < y", "x <= y", "x > y", "x >= x", "k == 1", "k != 1", "x * (y > 0)", "(k + 2) % 3", "(k - 1) // 2",
    ("x > 0 and y > 0", "(x > 0) & (y > 0)"), ("x > 0 or y > 0", "(x > 0) | (y > 0)"), ("not x > 0", "x <= 0"),
    "s * (-7 // 2) + 1 % 0.1", "x * [1, 2, 3]", "x - [s, t, 1]",
    # Products
    "m @ z", "x @ m", "m @ n", "x @ y", "c @ z", "c @ n", "x @ c", "transpose(m) @ x", "z @ transpose(m)",
    "transpose(n) @ transpose(m)", "transpose(m) @ c", "c @ transpose(c, 0, 2, 1)", "dot(x, y)", "dot(m, z)",
    "outer(x, z)", "outer(x, y) @ p", "m @ concat(s, x)", "concat(x[:1], z[1:3]) @ m", "c[1] @ z", "c[k // 2] @ z",
    "x @ c[k // 2]", "m[1:] @ z", "m[:, 1:] @ x", "x[:2] @ m[1:, :3]", "m[::2, ::-1] @ z", "reshape(m, 4, 3) @ x",
    "tanh(m) @ z", "m @ z + y", "m @ z * (m @ tanh(z))", "sum(m) * (m @ z)",
    # Elementwise functions
    "sigmoid(4 * x)", "tanh(4 * x)", "relu(x)", "softplus(9 * x)", "exp(x)", "log(p)", "sqrt(p)", "abs(x)", "pow(p, s)",
    "sin(9 * x)", "cos(9 * x)", "floor(3 * x)", "sign(x)", "ceil(3 * x)",
    "clip(x, -0.3, 0.4)", "clip(m, -p[0], abs(z))",
    "minimum(x, y)", "maximum(m, z)", "maximum(x, 0.1)", "where(x > 0, y, s)", "where(s > 0, m, z)",
    "where(x > 0, sqrt(abs(x)), 0)",
    "gelu(4 * x)", "erf(2 * x)", "silu(4 * x)", "elu(3 * x)", "elu(x, 0.5)", "leaky_relu(x)", "leaky_relu(x, s)",
    "x * pi", "maximum(where(x > 0, x, -inf), y)",
    # Indexing
    "x[0]", "x[-1]", "x[k]", "x[k - 2]", "m[k]", "m[-2]", "m[k, 1]", "m[1, k]", "m[k, k + 1]", "m[:, k]", "m[:, -1]",
    "m[k][1:]", "z[1:3]", "z[::-1]", "z[-3::2]", "z[2::-2]", "z[:99]", "m[1:, ::2]", "c[1, k, 1:]", "c[:, k, ::-1]",
    "m[argmax(x)]", "m[[2, 0, 2]]", "m[:, [k, 3]]", "one_hot(k, 4) * z", "one_hot(argmax(x), 3) @ m",
    "m[argsort(x)]", "m[[2, 0], [k, 3]]", "c[:, argsort(x), arange(3)]", "one_hot(argsort(x), 3)",
    "arange(2, 9, 3) * x",
    # Layout
    "concat(x, z, s)", "concat([x, y, x])", "concat(x[:0], y)", "concat(m, c[0])", "concat([m, c[1]], axis=1)",
    "concat([c, c], axis=-2)", "stack([x, y])", "stack([s, t])", "stack([m, c[0]], axis=1)", "split(z, 2)[1]",
    "split(z, [1, 3])[1]", "split(m, 2, axis=1)[0]", "split(c, [1], 1)[1]", "reshape(m, [2, 6])",
    "reshape(c, -1, 3)", "reshape(m, -1)", "transpose(c)", "transpose(c, [1, 2, 0])", "zeros(3) + x",
    "ones([2, 3]) * x", "concat([m, m], 1)", "stack([x, y], 1)", "x / len(m)",
    # Reductions
    "s + sum(x[:0])", "z + mean(tanh(m[:0]), 0)", "z + x[:0] @ m[:0]", "m[:0] * z",
    "sum(x)", "sum(m)", "sum(m, 0)", "sum(m, axis=1)", "sum(c, axis=-2)", "mean(m)", "mean(c, 0)",
    "m - mean(m, axis=1, keepdims=true)", "max(x)", "max(m, 0)", "max(c, axis=1)", "min(x)", "min(m, axis=-1)",
    ("max(s, t)", "maximum(s, t)"), ("min(s, 0.1, t)", "min([s, 0.1, t])"), ("max(x, y)", "maximum(x, y)"),
    ("sum([x, y, p])", "x + y + p"), ("mean([x, y])", "(x + y) / 2"), ("min([x, y])", "minimum(x, y)"),
    "argmax(x)", "argmax(m)", "argmax(m, 0)", "argmin(x)", "softmax(x)", "softmax(m)", "softmax(m, axis=0)",
    "softmax(x + 200)", "log_softmax(x)", "log_softmax(c, 1)", "cross_entropy(x, k)",
    "cross_entropy(100 * z, 1)", "cross_entropy(x, argmax(y))", "layer_norm(z)", "layer_norm(x, y, p)",
    "layer_norm(m, z)", "logsumexp(x + 200)", "logsumexp(m)", "logsumexp(m, 0)", "logsumexp(c, 1, keepdims=true)",
    ("logsumexp([x, y], 0)", "log(exp(x) + exp(y))"), ("logsumexp([x, y])", "log(exp(x) + exp(y))"),
    ("argmax([x, y])", "y > x"), ("log_softmax([x, y])[0]", "-softplus(y - x)"),
    "var(m)", "std(m, 0)", "var(c, 1, keepdims=true)", "std(z, ddof=1)", "std(x * 0 + 1) + s", "cumsum(m)",
    "cumsum(c, 1)", "topk(z, 2)[0]", "topk(m, 2, 0)[1]", "argsort(z)", "argsort(m, 0, descending=true)", "sort(c, 1)",
    "cross_entropy(x, softmax(y))", "cross_entropy(m, argmax(c[0], 1))", "cross_entropy(m, softmax(c[1]))",
    ("cross_entropy(concat(x, -inf), [0.5, 0, 0.5, 0])", "-(log_softmax(x)[0] + log_softmax(x)[2]) / 2"),
    "binary_cross_entropy(9 * x, y > 0)", "binary_cross_entropy(x, sigmoid(y))",
    "segment_sum(m, [1, 0, 1], 3)", "segment_max(m, [1, 0, k], 3)", "segment_softmax(z, [1, 0, 1, k], 3)",
]

# Only a cell has these. One with a `return` is a whole body.
BODIES: list[Case] = [
    "s and t", "s > 0 or t", "-0.5 < s < 0.5", "k in [0, 2]", "k not in [1]", "m.T", "m.shape[1] * s", "int(3 * s)",
    "float(k) / 2", "z[int(3 * abs(s)) % 4]", "[[s, t], [1, 2]]", "[x, y, p][k]", "[2, 0, 1][k]", "m[argmax(m, 0)]",
    "x * ([2] * 3)", "z * ([1, 2] + [3, 4])", "k < 2 and x[k + 1]",
    "concat([a * i for i, a in enumerate(split(z, 2), 1)])",
    "stack([x[i] * y[j] for i in range(3) for j in range(i, 3) if i + j != 2])",
    "stack([a * row for a, row in zip(x, reversed(m))])",
    ("(a, b), d = split(z, 2)\nreturn a * d - b", "z[0] * z[2:] - z[1]"),
    ("for i in range(2, 0, -1) { x = tanh(x * i + y) }\nreturn x", "tanh(tanh(x * 2 + y) + y)"),
    ("i = 0\nwhile true {\ni += 1\nif i == 2 { continue }\nif i > 3 { break }\nx = x * i + y\n}\nreturn x",
     "(x + y) * 3 + y"),
    ("return scaled(2, x) + scaled(3, y)", "2 * x + 3 * y"),
    ("return x if training else x * 1", "x"),
    ("return x * (epoch + 2)", "2 * x"),
    # Computed branches
    "x if s > 0 else y", "1 if s > t else 0", "m[0 if s > 0 else k]",
    ("return x if s > 0 else 0.5", "x if s > 0 else x * 0 + 0.5"),
    ("if s > 0 { x = x * y }\nreturn x + s", "(x * y if s > 0 else x) + s"),
    ("if s > 0 { return m @ z }\nreturn tanh(x) * s", "m @ z if s > 0 else tanh(x) * s"),
    ("if k == 0 { a = x } else if k == 1 { a = m @ z } else { a = c[1] @ z + y }\nreturn a * x",
     "[x, m @ z, c[1] @ z + y][k] * x"),
    ("if s > 0 { return sqrt(s) * x }\nreturn log(-s) * y", "sqrt(s) * x if s > 0 else log(-s) * y"),
    ("a = x * y\nif s > 0 {\nif t > 0 { return a * log(s * t) }\na = a / sqrt(-t)\n}\nreturn tanh(a) + x",
     "x * y * log(s * t) if s > 0 and t > 0 else tanh(x * y / sqrt(-t) if s > 0 else x * y) + x"),
    ("a, b = x, y\nif s > t { a, b = b, a }\nreturn a - 2 * b", "y - 2 * x if s > t else x - 2 * y"),
    ("for i in range(3) {\nif x[i] > 0 { break }\ns = s * y[i]\n}\nreturn s",
     "s * prod(y[:argmax(append(x > 0, True))])"),
    ("for a in x { if a > 0 { s = s + a * t } }\nreturn s", "s + t * sum(relu(x))"),
    ("if k > 0 { return m[k - 1] * z }\nreturn z", "m[k - 1] * z if k > 0 else z"),
    ("if s > 99 { return x / 0 }\nreturn x", "x"),
    ("return magnitude(s) * x + magnitude(t)", "abs(s) * x + abs(t)"),
    # Grad clauses that state the true derivative
    ("return cube(x) + cube(cube(y / 2))", "x ** 3 + (y / 2) ** 9"),
    ("a, i, b = pair(x, k, s)\nreturn a * b + i", "x * s * x[k] + argmax(x)"),
    ("a, i, b = pair(x, k, s)\nreturn b", "x[k]"),
    ("return product(m, z)", "m @ z"),
    ("if s > 0 { return cube(x) }\nreturn product(m, z)", "x ** 3 if s > 0 else m @ z"),
    ("return ramp(s) * x", "(s * s if s > 0 else -s) * x"),
]
# fmt: on

HELPERS = """
cell scaled(by: const, v: [3]) { return by * v }
cell magnitude(v: []) {
    if v < 0 { return -v }
    return v
}
cell cube(v: [3]) {
    square = v * v
    return square * v
} grad(d) { return 3 * square * d }
cell pair(v: [3], i: int, by: []) {
    return v * by, argmax(v), v[i]
} grad(d, e) { return d * by + e * one_hot(i, 3), dot(d, v) }
cell product(w: [3, 4], v: [4]) { return w @ v } grad(d) { return outer(d, v), d @ w }
cell ramp(v: []) { return v * v if v > 0 else -v } grad(d) {
    if v > 0 { return 2 * v * d }
    return -d
}
"""
