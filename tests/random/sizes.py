"""Random models with free sizes, and examples for them: n words that are the nodes of e edges, and m other words."""

import math
from dataclasses import dataclass, field
from random import Random

from expressions import BINARY, CLASSES, UNARY, Scope
from models import FEATURES, WORDS, Model, block, features

LONGEST = 150
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 9, 16, 17, 37, 70]
ACTIVATIONS = [*UNARY, "gelu({})", "elu({})", "silu({})", "erf({})", "leaky_relu({} + 0.0131, 0.2)"]


@dataclass
class SizedScope(Scope):
    """A free size in a shape is its name. Where there is e, `sources` and `targets` are e numbers below n."""

    free: list[str] = field(default_factory=list)
    sized: dict[str, tuple] = field(default_factory=dict)
    lists: dict[str, tuple[str, int | str]] = field(default_factory=dict)  # their lengths, and what they index


def is_free(size) -> bool:
    return isinstance(size, str)


def listed(items) -> str:
    return ", ".join(map(str, items))


class SizedModel(Model):
    def __init__(self, random: Random):
        super().__init__(random)
        self.width = self.sizes[0]
        self.state = (self.width,)

    def pick(self, *choices):
        return self.random.choice(choices)

    def head_shape(self) -> tuple[int, int]:
        return self.pick(1, 2, 3), self.pick(1, 3, 4, 8, 16, 32)

    def rows(self, scope: SizedScope, size: str, width: int) -> str:
        forms = [lambda: f"{self.param(LONGEST, width)}[:{size}]"]
        for name, shape in scope.sized.items():
            if shape == (size, width):
                forms += [lambda name=name: name] * 5
            if len(shape) == 2 and shape[0] == size and not is_free(shape[1]):
                forms += [lambda name=name, shape=shape: f"({name} @ {self.weight(scope, shape[1], width)})"] * 3
        for name, (length, rows) in scope.lists.items():
            if length == size and rows == "n":
                forms += [lambda name=name: f"{self.rows(scope, 'n', width)}[{name}]"] * 2
            elif length == size:
                forms += [lambda name=name, rows=rows: f"{self.table(rows, (width,))}[{name}]"] * 2
        return self.random.choice(forms)()

    def sized_leaf(self, scope: SizedScope, shape: tuple) -> str:
        if (fitting := [name for name, other in scope.sized.items() if other == shape]) and self.chance(0.7):
            return self.random.choice(fitting)
        order = sorted(range(len(shape)), key=lambda axis: not is_free(shape[axis]))
        if order != sorted(order):
            moved = self.sized_leaf(scope, tuple(shape[axis] for axis in order))
            return f"transpose({moved}, {listed(map(order.index, range(len(shape))))})"
        first, *rest = shape
        if rest and is_free(rest[0]):
            own, other = (self.sized_leaf(scope, (size, *rest[1:])) for size in shape[:2])
            return f"(reshape({own}, {listed([first, 1, *rest[1:]])}) * {other})"
        rows = self.rows(scope, first, math.prod(rest))
        if not rest:
            return self.pick(f"{rows}[:, 0]", f"reshape({rows}, {first})", f"sin(1 + arange({first}))")
        return rows if len(rest) == 1 else f"reshape({rows}, {listed(shape)})"

    def reduced(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        sizes = scope.free if sum(map(is_free, shape)) < 2 else []
        size = self.pick(*sizes, *[self.few()] * any(map(is_free, shape)))
        axis = self.random.randint(0, len(shape))
        whole = self.tensor(scope, (*shape[:axis], size, *shape[axis:]), depth)
        return f"tanh({self.pick('sum', 'mean', 'max', 'min')}({whole}, {self.pick(axis, axis - len(shape) - 1)}))"

    def contracted(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        inner = self.pick(*scope.free, *[self.size()] * any(map(is_free, shape)))
        if len(shape) == 3 and any(map(is_free, shape)) and (is_free(shape[0]) or self.chance(0.3)):
            inner = self.few()
            left, right = (*shape[:2], inner), (inner, shape[2])
        elif len(shape) > 1:
            left, right = (*shape[:-1], inner), (*shape[:-2], inner, shape[-1])
        else:
            left, right = self.pick(((*shape, inner), (inner,)), ((inner,), (inner, *shape)))
        return f"tanh({self.tensor(scope, left, depth)} @ {self.tensor(scope, right, depth)})"

    def normalised(self, scores: str, axis: int) -> str:
        """A softmax, in one of the ways that people write it."""
        total = f"{axis}, keepdims=True"
        return self.pick(
            *[f"softmax({scores}, {axis})"] * 4,
            f"exp(log_softmax({scores}, {axis}))",
            f"exp({scores} - logsumexp({scores}, {total}))",
            f"(exp({scores} - max({scores}, {total})) / sum(exp({scores} - max({scores}, {total})), {total}))",
        )

    def attention(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        """The queries are `shape[0]` rows. Keys and values may be others."""
        (size, width), other, (heads, d) = shape, self.pick(*scope.free), self.head_shape()

        def of(*sizes):
            return self.tensor(scope, sizes, depth)

        later = f"arange({other}) > reshape(arange({size}), {size}, 1)"
        adjust = self.pick(
            "{}",
            f"{{}} / sqrt({d})",
            f"0.3 * ({{}}) + {of(other)}",
            f"where({later}, -1e9, {{}})",
            f"{{}} - 30 * ({later})",
            f"{{}} - 0.1 * abs(arange({other}) - reshape(arange({size}), {size}, 1))",
            "3 * tanh({})",
        ).format
        dropped = "dropout({}, 0.25)" if self.drops and self.chance(0.3) else "{}"

        def mixed(scores, values):
            return f"({dropped.format(self.normalised(adjust(scores), -1))} @ {values})"

        def by_heads(length):
            return f"transpose(reshape({of(length, heads * d)}, {length}, {heads}, {d}), 1, 0, 2)"

        def stacked():
            each = mixed(f"{by_heads(size)} @ transpose({by_heads(other)}, 0, 2, 1)", by_heads(other))
            return f"(reshape(transpose({each}, 1, 0, 2), {size}, {heads * d}) @ {self.param(heads * d, width)})"

        def head_by_head():
            parts = f"zip({listed(f'split({of(length, heads * d)}, {heads}, 1)' for length in (size, other, other))})"
            each = f"[{mixed('q @ k.T', 'v')} for q, k, v in {parts}]"
            return f"(concat({each}, axis=1) @ {self.param(heads * d, width)})"

        def by_columns():
            return f"({of(width, other)} @ {self.normalised(f'{of(other, d)} @ {of(d, size)}', 0)}).T"

        def additive():
            pairs = f"tanh(reshape({of(size, d)}, {size}, 1, {d}) + {of(other, d)})"
            return mixed(self.pick(f"{pairs} @ {self.param(d)}", f"sum({pairs}, -1)"), of(other, width))

        def summed():
            shares = self.normalised(adjust(f"{of(size, d)} @ {of(other, d)}.T"), 1)
            return f"sum(reshape({shares}, {size}, {other}, 1) * {of(other, width)}, 1)"

        def plain():
            return mixed(f"{of(size, d)} @ {of(other, d)}.T", of(other, width))

        return self.pick(stacked, stacked, head_by_head, by_columns, additive, summed, plain, plain)()

    def messages(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        """What each of the n nodes gets along its edges."""
        rest, (sources, targets) = shape[1:], self.random.sample(["sources", "targets"], 2)

        def of(*sizes):
            return self.tensor(scope, sizes, depth)

        def column(values):
            return f"reshape({values}, {listed(['e', *[1] * len(rest)])})"

        sent, degrees = f"{of('n', *rest)}[{sources}]", f"segment_sum(ones(e), {targets}, n)"
        scores = self.pick(
            lambda: f"leaky_relu({of('n')}[{sources}] + {of('n')}[{targets}] + 0.0131, 0.2)",
            lambda: f"sum({of('n', 8)}[{sources}] * {of('n', 8)}[{targets}], 1)",
        )
        message = self.pick(
            lambda: sent,
            lambda: sent,
            lambda: of("e", *rest),
            lambda: f"relu({sent} + {of('e', *rest)} + 0.0137)",
            lambda: f"({sent} - {of('n', *rest)}[{targets}]) * {of(*rest)}",
            lambda: f"{sent} * {column(of('e'))}",
            lambda: f"{sent} / sqrt({column(f'(1 + {degrees}[{sources}]) * {degrees}[{targets}]')})",
            lambda: f"{column(f'segment_softmax({scores()}, {targets}, n)')} * {sent}",
            lambda: f"segment_softmax({of('e', *rest)}, {targets}, n) * {sent}",
        )()
        return f"tanh(segment_{self.pick('sum', 'sum', 'sum', 'mean', 'max', 'min')}({message}, {targets}, n))"

    def inlined(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        """A call of a cell with free sizes of its own, and with a grad clause that is its true derivative or none."""
        axes = [f"s{at}" if is_free(size) else size for at, size in enumerate(shape)]
        ruled = self.chance(0.5)
        name = "_".join(["ruled" if ruled else "inner", *map(str, axes)])
        self.ruled_cells[name] = (
            f"cell {name}[{listed(filter(is_free, axes))}](a: [{listed(axes)}], b: [{listed(axes)}]) {{\n"
            "    t = tanh(a)\n    return t * b\n}" + " grad(d) { return d * b * (1 - t * t), d * t }" * ruled
        )
        return f"{name}({self.tensor(scope, shape, depth)}, {self.tensor(scope, shape, depth)})"

    def forms_of_rows(self, scope: SizedScope, shape: tuple, depth: int) -> list:
        """For shapes whose first size, and no other, is free."""
        (size, *rest), other = shape, self.pick(*scope.free)

        def of(*sizes):
            return self.tensor(scope, sizes, depth)

        forms = [
            lambda: f"concat({of(1, *rest)}, {of(*shape)})[:{size}]",
            lambda: f"concat({of(*shape)}, {of(2, *rest)})[{self.pick('2:', '1:-1')}]",
            lambda: f"concat({of(other, *rest)}, {of(*shape)})[{other}:]",
            lambda: f"(zeros({listed(shape)}) + {of(*rest)})",
        ]
        for name, (length, rows) in scope.lists.items():
            if length == size and rows != "words":
                forms.append(lambda name=name, rows=rows: f"{of(rows, *rest)}[{name}]")
            if length == size and rows == CLASSES and not rest:
                forms.append(lambda name=name: f"cross_entropy({of(size, CLASSES)}, {name})")
        if len(rest) < 2:
            forms.append(lambda: f"{of(CLASSES, *rest)}[argmax({of(size, CLASSES)} + {self.param(CLASSES)}, 1)]")
        if size == "n" and "sources" in scope.lists:
            forms += [lambda: self.messages(scope, shape, depth)] * 8
        if len(rest) == 1:
            forms += [lambda: self.attention(scope, shape, min(depth, 1))] * 4
            forms += [lambda: f"({of(size, k := self.size())} @ {self.weight(scope, k, rest[0])})"] * 3
        return forms

    def sized(self, scope: SizedScope, shape: tuple, depth: int) -> str:
        def of(*sizes):
            return self.tensor(scope, sizes, depth)

        def broadcast():
            other = self.pick(shape, shape, shape[1:], (), (*shape[:axis], 1, *shape[axis + 1 :]))
            return self.random.choice(BINARY).format(*self.random.sample([of(*shape), of(*other)], 2))

        def permuted():
            order = self.random.sample(range(len(shape)), len(shape))
            return f"transpose({of(*(shape[at] for at in order))}, {listed(map(order.index, range(len(shape))))})"

        axis = self.random.randrange(len(shape))
        forms = [broadcast, lambda: self.random.choice(ACTIVATIONS).format(of(*shape))] * 3 + [
            permuted,
            lambda: f"where({of(*shape)} > 0.0119, {of(*shape)}, {of(*shape[1:])})",
            lambda: f"({of(*shape)} / (1 + {self.pick(*scope.free)}))",
            lambda: self.normalised(of(*shape), axis),
            lambda: self.inlined(scope, shape, depth),
            lambda: self.contracted(scope, shape, depth),
        ]
        if len(shape) < 3:
            forms += [lambda: self.reduced(scope, shape, depth)] * 2
        if not is_free(last := shape[-1]) and last > 3:
            forms.append(lambda: f"layer_norm({of(*shape)} + {self.param(last)})")
            forms.append(lambda: f"concat([{of(*shape[:-1], 3)}, {of(*shape[:-1], last - 3)}], axis=-1)")
        if not any(map(is_free, shape[1:])):
            forms += self.forms_of_rows(scope, shape, depth)
        if self.drops:
            forms.append(lambda: f"dropout({of(*shape)}, 0.25)")
        return self.random.choice(forms)()

    def tensor(self, scope: Scope, shape: tuple, depth: int) -> str:
        if any(map(is_free, shape)):
            stop = depth <= 0 or self.chance(0.1)
            return self.sized_leaf(scope, shape) if stop else self.sized(scope, shape, depth - 1)
        if len(shape) > 2:
            return f"reshape({self.tensor(scope, (shape[0], math.prod(shape[1:])), 0)}, {listed(shape)})"
        if not getattr(scope, "free", None) or depth <= 0 or self.chance(0.3):
            return super().tensor(scope, shape, min(depth, 1))

        def row():
            rows = f"concat({self.tensor(scope, (self.pick(*scope.free), *shape), depth - 1)}, {self.param(1, *shape)})"
            return f"{rows}[{self.pick(0, -1)}]"

        forms = [lambda: self.reduced(scope, shape, depth - 1), lambda: self.contracted(scope, shape, depth - 1)]
        return self.pick(*forms * 2, row)()

    def sized_call(self, result: tuple, states: dict[str, tuple]) -> str:
        """Declares a cell that takes these values of the def and some of the example's lists, and gives the call."""
        lists = {"tokens": ("n", "words"), "classes": ("n", CLASSES), "others": ("m", "words")}
        lists = {name: kind for name, kind in lists.items() if self.chance(0.4) or name == "tokens" and not states}
        if self.chance(0.5):
            lists |= {"sources": ("e", "n"), "targets": ("e", "n")}
            lists |= {"kinds": ("e", CLASSES)} if self.chance(0.5) else {}
        sized = states | ({"x": ("n", FEATURES)} if self.chance(0.4) else {})
        free = sorted({shape[0] for shape in [*sized.values(), *lists.values()]})
        scope = SizedScope(True, classes=["k"] * self.chance(0.3), free=free, sized=dict(sized), lists=lists)
        declared = [f"{name}: [{listed(shape)}]" for name, shape in sized.items()] + ["k: int"] * len(scope.classes)
        declared += [f"{name}: {'words' if rows == 'words' else 'int'}[{size}]" for name, (size, rows) in lists.items()]
        body = []
        for name in ["u", "w"][: self.pick(0, 0, 1, 2)]:
            shape = (self.pick(*free), *self.pick((), (self.size(),), (self.pick(*free),), self.head_shape()))
            body.append(f"{name} = tanh({self.tensor(scope, shape, 2)})")
            scope.sized[name] = shape
            if self.chance(0.3):
                change = self.pick((f"{name} =", shape), ("return", result))
                test = self.pick(self.condition(scope), f"{self.pick(*free)} > 2")
                body += block(f"if {test}", [f"{change[0]} tanh({self.tensor(scope, change[1], 1)})"])
        body.append(f"return tanh({self.tensor(scope, result, 2)})")
        self.cell_count += 1
        self.cells += block(f"cell c{self.cell_count}[{listed(free)}]({listed(declared)})", body)
        return f"c{self.cell_count}({listed(argument.partition(':')[0] for argument in declared)})"

    def between(self) -> list[str]:
        """What a def may do with the rows of h."""
        state, scope = self.state, SizedScope(False, free=["n"], sized={"h": ("n", self.width)})

        def recurrence():
            step = [f"c = {self.call([state], ('row', state), ('c', state))}", "rows = rows + [c]"]
            return [f"c = {self.param(*state)}", "rows = []", *block("for row in h", step), "h = rows"]

        def with_rows(*lines):
            return block("if n > 1", ["h = stack(list(h))", *lines])

        return self.pick(
            recurrence,
            lambda: ["h = [h[i] for i in reversed(range(len(h)))]"],
            lambda: [f"h = [{self.in_def(state, 'row')} for row in h]"],
            lambda: with_rows("output span = mean(h[k % n:n - 1], 0)", "loss sum(h[1:] * h[:-1]) / n"),
            lambda: with_rows("h = concat(h[1:], h[:1])"),
            lambda: [f"h = tanh({self.tensor(scope, ('n', self.width), 1)})"],
            lambda: with_rows("row = h[-1]", *self.pause("row"), "h = h * row"),
        )()

    def source(self) -> str:
        fields = "tokens classes others sources targets kinds x k".split()
        main = ["collect(words, ['a', 'b', 'c'])", *(f"{name} = example.{name}" for name in fields), "n = len(tokens)"]
        rows = ("n", self.width)
        main.append(f"h = {self.sized_call(rows, {})}")
        for _ in range(self.pick(0, 1, 1)):
            main += self.between() if self.chance(0.6) else []
            main.append(f"h = {self.sized_call(rows, {'h': rows})}")
        if self.chance(0.3):
            main.append(f"output pairs = {self.sized_call(('n', 'n'), {'h': rows})}")
        main += ["output h = h", f"y = {self.sized_call(self.state, {'h': rows})}", "output y = y"]
        main += [f"loss mean(y * {self.param(*self.state)})", f"loss sum(h @ {self.param(*self.state)}) / (n + 1)"]
        return self.whole([], main)

    @staticmethod
    def example(random: Random) -> dict:
        n, m = random.choice(SIZES), random.choice(SIZES)
        e = random.choice([*SIZES, 2 * n, 2 * n]) if n else 0
        targets = random.choices(range(n), k=e)
        return {
            "k": random.randrange(CLASSES),
            "tokens": random.choices(WORDS, k=n),
            "classes": random.choices(range(CLASSES), k=n),
            "x": [features(random) for _ in range(n)],
            "others": random.choices(WORDS, k=m),
            "sources": random.choices(range(n), k=e),
            "targets": sorted(targets) if random.random() < 0.5 else targets,
            "kinds": random.choices(range(CLASSES), k=e),
        }
