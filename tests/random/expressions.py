"""Random tensor expressions of a wanted shape. They stay of modest size, and away from points with no derivative."""

import math
from dataclasses import dataclass, field
from random import Random

Shape = tuple[int, ...]

# Products of two large sizes fall on both sides of the thresholds for hoisting, sharing and dividing among threads.
SMALL_SIZES = [1, 2, 3, 5, 8, 16, 17, 33]
LARGE_SIZES = [48, 64, 67, 91, 96, 130]
CLASSES = 3

UNARY = ["tanh({})", "sigmoid({})", "softplus({})", "sin({})", "cos({})", "(-{})", "relu({} + 0.0137)",
         "abs({} - 0.0213)", "exp(tanh({}))", "log(1 + {} ** 2)", "sqrt(2 + sin({}))", "clip({}, -0.613, 0.717)",
         "(0.5 * {})", "(1 - {})"]  # fmt: skip
BINARY = ["({} + {})", "({} + {})", "({} - {})", "({} * tanh({}))", "(sigmoid({}) * {})", "({} / (2 + cos({})))",
          "maximum({}, {} + 0.0173)", "minimum({} - 0.0191, {})", "pow(1 + sigmoid({}), tanh({}))"]  # fmt: skip

REMAINDERS = ["{} % 3", "{} // 4099 % 3", "({} - 1) % 3", "-{} % 3", "({} % 2003 * 7919 + 5) % 3"]


@dataclass
class Scope:
    in_cell: bool
    tensors: dict[str, Shape] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    large: list[str] = field(default_factory=list)  # whole numbers below 2^24

    def inner(self) -> "Scope":
        return Scope(self.in_cell, dict(self.tensors), self.words, self.classes, self.large)


class Expressions:
    def __init__(self, random: Random):
        self.random = random
        large = random.choice([0, 0, 0, 1, 2, 2])
        self.sizes = random.sample(LARGE_SIZES, large) + random.sample(SMALL_SIZES, 3 - large)
        self.drops = random.random() < 0.4
        self.draws = self.drops and random.random() < 0.4  # out of training too
        self.params: dict[str, tuple] = {}
        self.ruled_cells: dict[str, str] = {}

    def chance(self, p: float) -> bool:
        return self.random.random() < p

    def size(self) -> int:
        return self.random.choice(self.sizes)

    def few(self) -> int:
        return self.random.randint(1, 4)

    def param(self, *shape) -> str:
        """Often one that is in use already, so that weights are tied."""
        tied = [name for name, other in self.params.items() if other == shape]
        if tied and self.chance(0.6):
            return self.random.choice(tied)
        self.params[name := f"p{len(self.params)}"] = shape
        return name

    def declarations(self) -> list[str]:
        def declare(name, shape):
            spread = 0.5 if len(shape) < 2 or "words" in shape else 1 / math.sqrt(max(shape[-2:]))
            return f"param {name}[{', '.join(map(str, shape))}] = normal({spread:.3f})"

        return [declare(*item) for item in self.params.items()] + list(self.ruled_cells.values())

    def index(self, scope: Scope) -> str:
        if scope.large and self.chance(0.6):
            return self.random.choice(REMAINDERS).format(self.random.choice(scope.large))
        if scope.classes and self.chance(0.7):
            return self.random.choice(scope.classes)
        if self.draws and self.chance(0.3):
            return f"sample({self.tensor(scope, (CLASSES,), 1)})"
        return f"argmax({self.tensor(scope, (CLASSES,), 0)} + {self.param(CLASSES)})"

    def table(self, rows: int | str, shape: Shape) -> str:
        """Rows to look up in: a parameter, or a view of one, which other code may use whole."""
        sizes, count = ", ".join(map(str, [rows, *shape])).replace("words", "len(words)"), math.prod(shape)
        forms = [lambda: self.param(rows, *shape)] * 4 + [
            lambda: f"{self.param(rows, *shape)}[::-1]",
            lambda: f"transpose({self.param(*shape[::-1], rows)})",
            lambda: f"reshape({self.param(rows, count)}, {sizes})",
            lambda: f"reshape({self.param(count, rows)}, {sizes})",
            lambda: f"{self.param(2, rows, *shape)}[{self.random.randrange(2)}]",
        ]
        if shape:
            forms.append(lambda: f"{self.param(rows, shape[0] + 2, *shape[1:])}[:, 1:-1]")
        if isinstance(rows, int):
            forms += [lambda: f"{self.param(rows + 2, *shape)}[2:]", lambda: f"{self.param(2 * rows, *shape)}[::2]"]
            forms += [lambda: self.part_of_any(rows * count, sizes)] * 2
        return self.random.choice(forms)()

    def part_of_any(self, count: int, sizes: str) -> str:
        totals = {name: math.prod(shape) for name, shape in self.params.items() if "words" not in shape}
        name, total = self.random.choice([item for item in totals.items() if item[1] >= count] or [("", count)])
        name = name or self.param(count)
        if total == count:
            return f"reshape({name}, {sizes})"
        start = self.random.choice([0, self.random.randint(0, total - count)])
        return f"reshape(reshape({name}, -1)[{start}:{start + count}], {sizes})"

    def weight(self, scope: Scope, rows: int, columns: int) -> str:
        whole = [lambda: self.param(rows, columns)] * 6
        return self.random.choice(
            whole
            + [
                lambda: f"transpose({self.param(columns, rows)})",
                lambda: f"{self.param(rows + 2, columns)}[1:-1]",
                lambda: f"{self.param(rows, columns + 3)}[:, 2:-1]",
                lambda: f"transpose({self.param(columns, rows + 3)}[:, 3:])",
                lambda: f"{self.param(rows, columns)}[::-1]",
                lambda: f"{self.param(2 * rows, columns)}[::2]",
                lambda: f"reshape({self.param(columns, rows)}, {rows}, {columns})",
                lambda: f"{self.param(CLASSES, rows, columns)}[{self.random.randrange(CLASSES)}]",
                lambda: f"{self.param(CLASSES, rows, columns)}[{self.index(scope)}]",
                lambda: f"({self.param(rows, columns)} * sigmoid({self.param(columns)}))",
            ]
        )()

    def product(self, scope: Scope, shape: Shape, depth: int) -> str:
        parts = [self.operand(scope, depth) for _ in range(self.random.choice([1, 1, 2, 2, 3]))]
        inputs = sum(size for _, size in parts)
        x = parts[0][0] if len(parts) == 1 else f"concat({', '.join(text for text, _ in parts)})"
        if len(shape) == 2 and self.chance(0.5):
            return f"({self.tensor(scope, (shape[0], inputs), depth)} @ {self.weight(scope, inputs, shape[1])})"
        if len(shape) == 2:
            return f"({self.weight(scope, shape[0], inputs)} @ {self.tensor(scope, (inputs, shape[1]), depth)})"
        if not shape:
            return f"tanh(dot({x}, {self.param(inputs)}) / {inputs})"
        if self.chance(0.7):
            return f"({self.weight(scope, shape[0], inputs)} @ {x})"
        return f"({x} @ {self.weight(scope, inputs, shape[0])})"

    def operand(self, scope: Scope, depth: int) -> tuple[str, int]:
        """A vector of any size."""
        vectors = [(name, shape[0]) for name, shape in scope.tensors.items() if len(shape) == 1]
        if vectors and self.chance(0.6):
            return self.random.choice(vectors)
        size = self.size()
        return self.tensor(scope, (size,), depth), size

    def leaf(self, scope: Scope, shape: Shape) -> str:
        fitting = [name for name, other in scope.tensors.items() if other == shape]
        for name, other in scope.tensors.items():
            if len(other) == len(shape) + 1 and other[1:] == shape:
                fitting.append(f"{name}[{self.random.randrange(other[0])}]")
            if len(other) == len(shape) == 1 and other > shape:
                start = self.random.randint(0, other[0] - shape[0])
                fitting.append(f"{name}[{start}:{start + shape[0]}]")
        if scope.words and self.chance(0.4):
            return f"{self.table('words', shape)}[{self.random.choice(scope.words)}]"
        if fitting and self.chance(0.9):
            return self.random.choice(fitting)
        if scope.classes + scope.large and self.chance(0.7):
            return f"{self.table(CLASSES, shape)}[{self.index(scope)}]"
        return self.param(*shape)

    def ruled(self, scope: Scope, shape: Shape, depth: int) -> str:
        """A call of a cell whose grad clause is its true derivative."""
        name = "_".join(["ruled", *map(str, shape)])
        self.ruled_cells[name] = (
            f"cell {name}(a: {list(shape)}, b: {list(shape)}) {{\n    t = tanh(a)\n    return t * b\n"
            "} grad(d) { return d * b * (1 - t * t), d * t }"
        )
        return f"{name}({self.tensor(scope, shape, depth)}, {self.tensor(scope, shape, depth)})"

    def condition(self, scope: Scope) -> str:
        if scope.classes and self.chance(0.3):
            return f"{self.random.choice(scope.classes)} {self.random.choice(['==', '!=', '<'])} 1"
        test = f"sin(7 * {self.tensor(scope, (), 1)}) > {self.random.uniform(-0.5, 0.5):.4f}"
        return f"{test} {self.random.choice(['and', 'or'])} {self.condition(scope)}" if self.chance(0.15) else test

    def tensor(self, scope: Scope, shape: Shape, depth: int) -> str:
        if depth <= 0 or self.chance(0.15):
            return self.leaf(scope, shape)

        def of(*sizes):
            return self.tensor(scope, sizes, depth - 1)

        def broadcast():
            other = self.random.choice([shape, shape, shape[1:], (), (*shape[:-1], 1)[: len(shape)]])
            return self.random.choice(BINARY).format(*self.random.sample([of(*shape), of(*other)], 2))

        def reduction():
            axis = self.random.randint(0, len(shape))
            name = self.random.choice(["sum", "mean", "max", "min"])
            sizes = (*shape[:axis], self.few() if shape else self.size(), *shape[axis:])
            return f"tanh({name}({of(*sizes)} + {self.param(*sizes)}, axis={axis}))"

        mask = self.random.choice(["", "", ', "one"', ', "two"'])
        forms = [lambda: self.product(scope, shape, depth - 1), broadcast] * 4 + [
            lambda: self.random.choice(UNARY).format(of(*shape)),
            lambda: self.random.choice(UNARY).format(of(*shape)),
            lambda: f"where({of(*shape)} > 0.0119, {of(*shape)}, {of(*shape)})",
            lambda: self.ruled(scope, shape, depth - 1),
        ]
        if len(shape) < 2:
            forms += [reduction, lambda: f"{of(CLASSES, *shape)}[{self.index(scope)}]"]
            forms.append(lambda: f"{self.table(CLASSES, shape)}[{self.index(scope)}]")
        if scope.in_cell:
            forms.append(lambda: f"({of(*shape)} if {self.condition(scope)} else {of(*shape)})")
        if self.drops:
            forms += [lambda: f"dropout({of(*shape)}, 0.25{mask})"] * 2
        if self.draws:
            forms += [lambda: f"({of(*shape)} * noise({list(shape)}))"] * bool(shape)
        return self.random.choice(forms + self.forms_of_rank(scope, shape, of))()

    def forms_of_rank(self, scope: Scope, shape: Shape, of) -> list:
        inner = self.few()
        if not shape:
            return [
                lambda: f"cross_entropy({of(CLASSES)}, {self.index(scope)})",
                lambda: f"mean({of(inner, self.size())})",
                *[lambda: self.tied_softmax(scope, of)] * bool(scope.words),
            ]
        forms = [
            lambda: f"softmax({of(*shape)}, axis={self.random.randrange(len(shape))})",
            lambda: f"(log_softmax({of(*shape)}) / 5)",
            lambda: f"{of(*shape)}[::-1]",
            lambda: f"split({of(2 * shape[0], *shape[1:])}, 2)[{self.random.randrange(2)}]",
            lambda: f"tanh({of(*shape[:-1], inner)} @ {of(inner, shape[-1])})",
        ]
        if shape[-1] > 3:
            forms.append(lambda: f"layer_norm({of(*shape)} + {self.param(shape[-1])})")
        if shape[-1] > 1:
            cut = self.random.randrange(1, shape[-1])
            forms.append(lambda: f"concat([{of(*shape[:-1], cut)}, {of(*shape[:-1], shape[-1] - cut)}], axis=-1)")
        if len(shape) == 1:
            return forms + [lambda: f"tanh({of(shape[0], inner)} @ {of(inner)})"]
        forms += [lambda: f"outer({of(shape[0])}, {of(shape[1])})", lambda: f"transpose({of(*shape[::-1])})"]
        return forms + [lambda: f"stack([{', '.join(of(shape[1]) for _ in range(shape[0]))}])"] * (shape[0] < 5)

    def tied_softmax(self, scope: Scope, of) -> str:
        size = self.size()
        return f"tanh(cross_entropy({self.param('words', size)} @ {of(size)}, {self.random.choice(scope.words)}) / 9)"
