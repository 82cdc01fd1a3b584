"""What tests/cells.bats computes with free sizes. Cases are written as in cases.py."""

from cases import Case

Shape = list[int | str]

FLOATS: dict[str, Shape] = {
    "u": ["n"],
    "v": ["m"],
    "a": ["n", 3],
    "b": ["m", 3],
    "g": ["e", 2],
    "r": ["n", "m"],
    "q": [2, "n", 4],
    "x": [3],
}
# Each has a shape, and a limit.
INDICES: dict[str, tuple[Shape, int | str]] = {
    "i": (["e"], "n"),
    "j": (["e"], "m"),
    "k": (["n"], 3),
    "h": (["n", 2], "m"),
}
WEIGHTS: dict[str, Shape] = {"w": [4, 3], "t": [24, 3]}

# fmt: off
NOT_EMPTY: list[Case] = [
    "a[0]", "a[-1]", "u[n - 1]", "r[0, -1]", "q[:, 0]", "a[argmax(u)]", "a[:1] * b", "concat(a[1:], a[:1])",
    "concat(zeros(1, 3), a[:-1])", "cross_entropy(u, 0)", "cross_entropy(u, argmin(u))", "cross_entropy(r, h[:, 0])",
    "logsumexp(r, 1)", "logsumexp(r)", "topk(u, 1)[0]", "topk(r, 1)[1]", "reshape(q, -1, 2, 4)", "a / n",
    "one_hot(argmax(u), n)", "a[arange(n) - 1]",
]

EXPRESSIONS: list[Case] = [
    # Broadcasting
    "a * x", "a - u[:, null]", "u[:, null] * v", "a[:, null] - b", "r + v", "where(r > 0, r, u[:, null])", "u * sum(v)",
    "q * u[:, null]", "a + n", "gelu(3 * a)", "k == 1", "(k + 5) % 3", "u[:, null] < u", "zeros(n, 3) + x",
    "ones(m, n) * u", "arange(n)", "arange(1, n + 1) * u", "arange(n - 1, -1, -1)", "one_hot(k, 3) * a",
    "where(arange(n)[:, null] >= arange(n), u, -9)",
    "where(abs(arange(n)[:, null] - arange(n)) < 2, q @ transpose(q, 0, 2, 1), -9)",
    "(k[:, null] - 2 * k) * (q @ transpose(q, 0, 2, 1))", "sum(ones(n, 130, 1) * a[:, None], 1) / 130",
    # Reductions
    "sum(a)", "sum(a, 0)", "sum(a, 1)", "mean(a, 0)", "mean(r)", "max(a, 0)", "min(a, 0)", "max(r)", "max(r, 1)",
    "sum(r, 0)", "mean(q, 1)", "max(q, axis=0)", "a - mean(a, 0, keepdims=true)", "argmax(a, -1)", "argmax(a, 0)",
    "argmin(u)", "softmax(a)", "softmax(a, 0)", "softmax(r)", "log_softmax(r, 0)", "softmax(u + 200)",
    "layer_norm(a, x)", "layer_norm(r)", "cross_entropy(a, k)", "cross_entropy(r, softmax(r * r))",
    "binary_cross_entropy(u, k > 0)", "var(a, 0)", "std(r)", "std(a, 1, ddof=1)", "cumsum(u)", "cumsum(a, 0)",
    "cumsum(r, 1)", "cumsum(k)", "argsort(u)", "sort(a, 0)", "argsort(k, descending=true)", "topk(a, 2)[0]",
    "topk(a, 2)[1]",
    # Products
    "a @ transpose(w)", "a @ x", "u @ a", "u @ u", "a @ transpose(b)", "transpose(a) @ a", "r @ b", "r @ v", "u @ r",
    "w @ transpose(a)", "q @ w", "u @ q", "q @ transpose(q, 0, 2, 1)", "transpose(a) @ q", "outer(u, v)", "outer(x, u)",
    "(a @ transpose(b))[:, :, None] * ones(2)", "sum((a @ transpose(a))[:, :, None] / (2 * ones(3)), 2)",
    "softmax(a @ transpose(b)) @ b", "softmax(q @ transpose(q, 0, 2, 1) / 2) @ q", "a @ outer(x, x)",
    "transpose(q, 1, 0, 2)[:, :, None] @ stack([w, w * w])", "q[:, :, None] @ (transpose(q, 0, 2, 1) @ q)[:, None]",
    "transpose(q, 1, 0, 2)[:, :, None] @ transpose(q, 0, 2, 1)", "a[:, None] @ reshape(t[:9], 3, 3, 3)[k]",
    "stack([a, a * a], axis=1) @ reshape(t[:9], 3, 3, 3)[k]",
    # Layout
    "transpose(r)", "transpose(q, 1, 0, 2)", "reshape(transpose(q, 1, 0, 2), n, 8)", "reshape(q, 2, n, 2, 2)",
    "concat(a, b)", "concat(u, x, v)", "concat([a, u[:, null]], axis=1)", "concat([r, a], axis=-1)",
    "stack([u, 2 * u])", "stack([a, a * a], axis=1)", "split(q, 2, -1)[1]", "split(concat(a, b), [n])[1]",
    # Indexing
    "t[:n]", "t[1:n + 1] * a", "t[m:m + n]", "a[1:]", "a[:-1]", "a[:n - 1] * a[1:]", "a[::-1]", "a[:, 1]", "a[:, 1:]",
    "r[1:, :-1]", "q[1]", "q[:, 1:]", "t[n]", "mean(a[1:], 0)", "a[i]", "u[i]", "t[i]", "w[k]", "r[i]", "r[:, j]",
    "q[:, i]", "b[h]", "t[h]", "a[i] - b[j]", "r[i, j]", "a[arange(n), k]", "w[k[1:], k[:-1]]", "a[argsort(u)]", "k[i]",
    "(a * x)[i, 1]", "transpose(t[k[:, None] - k + 2], 2, 0, 1)", "transpose(a[i[:, None] + 0 * j], 2, 0, 1)",
    "transpose(q[:, i], 1, 0, 2)", "transpose(r[:, j])", "transpose(q[:, i], 2, 1, 0)", "transpose(q[:, i], 1, 2, 0)",
    # Groups
    "segment_sum(g, i, n)", "segment_mean(g, i, n)", "segment_max(g, i, n)", "segment_min(g, j, m)",
    "segment_softmax(g, i, n)", "segment_sum(b[j], i, n)", "segment_mean(a, k, 3)", "segment_sum(ones(e), i, n)",
    "segment_sum(concat(b[j], a, a[i]), concat(i, arange(n), i), n)",
    "segment_sum(concat(u, v[j])[:, None] + concat(a, b[j]), concat(k, k[i]), 3)",
    "segment_mean(concat(u, v[j]), concat(k, k[i]), 3)",
    "segment_max(r[i], j, m)", "segment_sum(segment_softmax(u[i] + v[j], i, n)[:, null] * b[j], i, n)",
]

BODIES: list[Case] = [
    "a.T", "a.shape[0] * len(v)", "len(u[1:]) + 0", "1 in k", "a[0] if n > 0 else x", "a if sum(x) > 0 else 2 * a * x",
    ("if m > 1 { return a @ b.T @ b }\nreturn tanh(a)", "a @ b.T @ b if m > 1 else tanh(a)"),
    ("if n == 0 { return zeros(3) }\nreturn a[-1]", "a[-1] if n else zeros(3)"),
    ("return pool(a) + pool(b) + pool(w) + pool(concat(a, b))",
     "max(a, 0) + max(b, 0) + max(w, 0) + max(concat(a, b), 0)"),
    ("return steps(u, u[1:] * 2)", "u[:-1] - 2 * u[1:]"),
    ("return cube(a) * x", "a ** 3 * x"),
    ("return cube(b) if n > 2 else b", "b ** 3 if n > 2 else b"),
    ("return softmax(layer_norm(a), 0) if n > 2 else a", "softmax(layer_norm(a), 0) if n > 2 else a"),
    ("return scaled(u, sum(x))", "layer_norm(u) * sum(x)"),
    ("return total(a) * x", "sum(a, 0) * x"),
    ("return concat(zeros(1, 3), a[:-1]) + a", "concat(zeros(1, 3), a[:-1]) + a"),
    ("y = 0\nfor part in q { y += part @ w }\nreturn y", "sum(q @ w, 0)"),
]
# fmt: on

HELPERS = """
cell pool[rows](y: [rows, 3]) { return max(y, 0) }
cell steps[n](y: [n], z: [n - 1]) { return y[:-1] - z }
cell cube[n](y: [n, 3]) { return y * y * y } grad(d) { return 3 * y * y * d }
cell scaled[n](y: [n], by: []) { return layer_norm(y) * by } grad(d) {
    z = layer_norm(y)
    return by * (d - mean(d) - z * mean(d * z)) / sqrt(var(y) + 1e-5), dot(d, layer_norm(y))
}
cell total[n](y: [n, 3]) { return sum(y, 0) } grad(d) { return ones(n, 1) * d }
"""
