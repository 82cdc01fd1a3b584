"""Random models, and random examples for them. An example has a tree, a sequence and a graph."""

from random import Random

from expressions import CLASSES, Expressions, Scope, Shape

WORDS = ["a", "b", "c", "d", "e"]
FEATURES = 3


def indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


def block(head: str, body: list[str]) -> list[str]:
    return [head + " {", *indented(body or ["pass"]), "}"]


class Model(Expressions):
    def __init__(self, random: Random):
        super().__init__(random)
        self.pauses = self.chance(0.3)
        self.state: Shape = (self.few(), self.size()) if self.chance(0.12) else (self.sizes[0],)
        self.cells: list[str] = []
        self.cell_count = 0
        self.refusals: list[str] = []  # parts of the messages with which Pleat may turn this model down

    def any_shape(self) -> Shape:
        return self.random.choice([(), (self.size(),), (self.size(),), self.state, (self.few(), self.size())])

    def bounded(self, scope: Scope, shape: Shape) -> str:
        """A value that a recurrence cannot make grow, though it may be an argument itself or a part of one."""
        kind = self.random.random()
        if kind < 0.12:
            return self.leaf(scope, shape)
        if kind < 0.5:
            return f"tanh({self.product(scope, shape, 1)} + {self.tensor(scope, shape, 1)})"
        return f"tanh({self.tensor(scope, shape, 3 if len(shape) < 2 else 2)})"

    def returning(self, scope: Scope, results: list[Shape]) -> str:
        return "return " + ", ".join(self.bounded(scope, shape) for shape in results)

    def statements(self, scope: Scope, results: list[Shape], nesting: int) -> list[str]:
        lines = []
        for _ in range(self.random.randint(0, 2)):
            if nesting and self.chance(0.4):
                lines += block(f"if {self.condition(scope)}", self.branch(scope.inner(), results, nesting - 1))
                if self.chance(0.5):
                    lines[-1:] = block("} else", self.branch(scope.inner(), results, nesting - 1, may_return=False))
            else:
                shape = self.any_shape()
                value = self.tensor(scope, shape, 2) if self.chance(0.5) else self.bounded(scope, shape)
                scope.tensors[name := f"v{len(scope.tensors)}"] = shape
                lines.append(f"{name} = {value}")
        return lines

    def branch(self, scope: Scope, results: list[Shape], nesting: int, may_return: bool = True) -> list[str]:
        outer = list(scope.tensors.items())
        lines = self.statements(scope, results, nesting)
        if may_return and self.chance(0.5):
            return [*lines, self.returning(scope, results)]
        changed = self.random.sample(outer, min(len(outer), self.random.randint(1, 2)))
        return lines + [f"{name} = {self.bounded(scope, shape)}" for name, shape in changed]

    def call(self, results: list[Shape], *arguments: tuple[str, Shape | str]) -> str:
        """Declares a new cell for these pairs of a value and its type, and gives the call."""
        scope = Scope(in_cell=True)
        declared = []
        for i, (_, kind) in enumerate(arguments):
            declared.append(f"a{i}: {kind.replace('large', 'int') if isinstance(kind, str) else list(kind)}")
            if isinstance(kind, str):
                {"words": scope.words, "large": scope.large}.get(kind, scope.classes).append(f"a{i}")
            else:
                scope.tensors[f"a{i}"] = kind
        body = [*self.statements(scope, results, 2), self.returning(scope, results)]
        self.cell_count += 1
        self.cells += block(f"cell c{self.cell_count}({', '.join(declared)})", body)
        return f"c{self.cell_count}({', '.join(value for value, _ in arguments)})"

    def combined(self, items: str) -> tuple[str, Shape]:
        """One state from a list of them, which may be empty."""
        return f"{self.random.choice(['sum', 'mean', 'max', 'min'])}({items})", self.state

    def item_arguments(self, item: str) -> list[tuple[str, Shape | str]]:
        x = self.random.choice(["{0}.x", "{0}.x", "[{0}.x[2], {0}.x[0] * {0}.x[1], 0.5]", "{0}.x[::-1]"]).format(item)
        extra = [(f"{item}.k", self.random.choice(["int", "int", "const"])), (x, (FEATURES,)), (f"{item}.n", "large")]
        return [(f"{item}.word", "words"), *[argument for argument in extra if self.chance(0.35)]]

    def in_def(self, shape: Shape, *names: str) -> str:
        return self.bounded(Scope(in_cell=False, tensors=dict.fromkeys(names, self.state)), shape)

    def pause(self, name: str) -> list[str]:
        """Reads a computed value, if this model does, and changes the state `name` by it."""
        if not self.pauses or self.chance(0.3):
            return []
        number, changed = self.in_def((), name), self.in_def(self.state, name)
        return self.random.choice(
            [
                block(f"if sin(7 * {number}) > 0.1371", [f"{name} = {changed}"]),
                block(f"for _ in range(int(1.37 + sin(7 * {number})))", [f"{name} = {changed}"]),
                [f"{name} = [{name}, {changed}][int(sin(7 * {number}) > 0.1371)]"],
                [f"{name} = {changed} * float({number})"],
            ]
        )

    def of_items(self, items: str, name: str) -> list[str]:
        """A def's own expression on a list that may be empty, whose shape then comes from its use."""
        pooled = self.combined(items)[0]
        if self.chance(0.7):
            return [f"{name} = {name} * cos({pooled} - 1)"]
        self.refusals.append("comes from an empty list")
        if len(self.state) == 1 and self.chance(0.5):
            return [f"{name} = tanh({self.param(self.state[0], 2 * self.state[0])} @ concat({pooled}, {name}))"]
        return [f"{name} = {name} * tanh(sum(({pooled} - 1) ** 2) / 9)"]

    def tree(self) -> list[str]:
        state = self.state
        leaf = self.call([state], *self.item_arguments("node"))
        pair = self.call([state], ("below[0]", state), ("below[1]", state))
        other = self.call([state], self.combined("below"), *self.item_arguments("node"))
        return [
            "below = [tree(child) for child in node.children]",
            f"if len(below) == 0 {{ return {leaf} }}",
            f"if len(below) == 2 {{ return {pair} }}",
            f"h = {other}",
            *self.pause("h"),
            "return h",
        ]

    def sequence(self) -> list[str]:
        state, memory = self.state, self.any_shape()
        step = [f"h, c = {self.call([state, memory], *self.item_arguments('item'), ('h', state), ('c', memory))}"]
        step += self.pause("h")
        if self.chance(0.5):
            step.append(f"loss {self.call([()], ('h', state), ('item.word', 'words'))}")
        step += ["output h = h", "states = states + [h]"]
        if self.pauses and self.chance(0.4):
            step.append("if item.k == 0 { h, c, states = truncate(h, c, states) }")
        return [
            f"h = {self.random.choice([f'zeros({list(state)})', self.param(*state)])}",
            f"c = {self.param(*memory)}",
            "states = []",
            *block("for item in items", step),
            *self.pooling(),
        ]

    def pooling(self) -> list[str]:
        state = self.state
        # The position keeps items apart, as a tie between unlike ones, or with a truncated copy, has no derivative.
        apart = "[s + 0.0113 * i for i, s in enumerate(states)]" if self.pauses else "states"
        scores = f"[{self.in_def((), 's')} + 0.0113 * i for i, s in enumerate(states)]"
        kind = self.random.randrange(3)
        if kind == 0:
            return [f"return {self.call([state], self.combined(apart))}"]
        if kind == 1:
            weighed = f"sum([a * s for a, s in zip(softmax({scores}), states)])"
            return [f"return {self.call([state], (weighed, state))}"]
        return [
            f"best = top(2, {scores}, states)",
            f"return {self.call([state], ('best[0]', state), ('best[1]', state))}",
        ]

    def graph(self) -> list[str]:
        state = self.state
        update = self.call([state], ("h", state), self.combined("[hs[i] for i in node.neighbors]"))
        return [
            f"hs = [{self.call([state], *self.item_arguments('node'))} for node in nodes]",
            *block("for layer in range(2)", [f"hs = [{update} for node, h in zip(nodes, hs)]"]),
            f"h = {self.call([state], self.combined('hs'))}",
            *(self.of_items("[h * other for other in hs[1:]]", "h") if self.chance(0.5) else []),
            *self.pause("h"),
            "return h",
        ]

    def source(self) -> str:
        parts = [("sequence", "items", self.sequence), ("tree", "node", self.tree), ("graph", "nodes", self.graph)]
        parts = [part for part in parts if self.chance(0.55)] or [self.random.choice(parts)]
        defs = [line for name, argument, body in parts for line in block(f"def {name}({argument})", body())]
        names = [f"of_{name}" for name, _, _ in parts]
        main = ["collect(words, ['a', 'b', 'c'])"]
        main += [f"of_{name} = {name}(example.{name})" for name, _, _ in parts]
        main += [f"output {name} = {name}" for name in names]
        main.append(f"y = {self.call([self.state], *[(name, self.state) for name in names], ('example.k', 'int'))}")
        main.append(f"metric score = {self.in_def((), 'y')}")
        main.append(f"if example.k {{ loss mean(({' + '.join(names)} + y) * {self.param(*self.state)}) }}")
        main += [f"loss {term}" for term in self.own_terms() if self.chance(0.25)]
        return self.whole(defs, main)

    def own_terms(self) -> list[str]:
        """Losses in which the example's own numbers take part, with and without a tensor."""
        return [
            "example.h * example.h",
            "example.h",
            f"{self.param()} * example.h",
            "sum([x * example.h for x in example.x]) / 3",
            f"mean(y) * (example.h - example.x[{self.random.randrange(FEATURES)}]) ** 2",
            f"dot({self.param(FEATURES)}, example.x)",
        ]

    def whole(self, defs: list[str], main: list[str]) -> str:
        lines = ["input jsonl", "vocab words", *self.declarations(), *self.cells, *defs]
        return "\n".join(lines + block("def main(example)", main)) + "\n"


def features(random: Random) -> list[float]:
    return [round(random.uniform(-1, 1), 4) for _ in range(FEATURES)]


def example(random: Random) -> dict:
    def item(**fields):
        n = random.choice([2**24 - 1, 2**24 - 2, random.randrange(2**24), random.randrange(2**24), random.randrange(9)])
        return {"word": random.choice(WORDS), "k": random.randrange(CLASSES), "n": n, "x": features(random), **fields}

    def tree(depth):
        return item(children=[tree(depth - 1) for _ in range(random.choice([0, 1, 2, 2, 2, 3]) if depth else 0)])

    nodes = random.randrange(5)
    return {
        "k": random.choice([0, 1, 1, 2, 2]),
        "h": features(random)[0],
        "x": features(random),
        "tree": tree(random.randrange(4)),
        "sequence": [item() for _ in range(random.choice([0, 1, 2, 3, 5, 7]))],
        "graph": [item(neighbors=random.choices(range(nodes), k=random.randrange(4))) for _ in range(nodes)],
    }
