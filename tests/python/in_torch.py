"""pleat.torch.Module against the same models in PyTorch alone."""

import copy
import unittest

import pleat
import torch
import torch.nn.functional as F

TREE = """
vocab words
param embed[words, 4] = normal(1)
param w[4, 8]
cell leaf(word: words, x: [4]) { return tanh(embed[word] + x) }
cell join(a: [4], b: [4]) { return tanh(w @ concat(a, b)) }
cell size(h: [4]) { return sum(h * h) }
def encode(node) {
    return join(encode(node.left), encode(node.right)) if "left" in node else leaf(node.word, node.x)
}
def main(tree) {
    h = encode(tree)
    output h = h
    loss size(h)
}
"""
SHAPES = [("a", "b"), (("a", "c"), "d"), "b", ("d", ("c", ("a", "a")))]


def example(shape, features):
    if isinstance(shape, str):
        return {"word": shape, "weight": 1.5, "x": features[ord(shape) - ord("a")]}
    return {"left": example(shape[0], features), "right": example(shape[1], features)}


class Plain(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.words = model.vocabulary("words")
        self.embed, self.w = (torch.nn.Parameter(torch.tensor(model.parameters[name])) for name in ("embed", "w"))

    def encode(self, node):
        if "left" in node:
            return torch.tanh(self.w @ torch.cat([self.encode(node["left"]), self.encode(node["right"])]))
        return torch.tanh(self.embed[self.words.index(node["word"])] + node["x"])

    def forward(self, trees):
        rows = [self.encode(tree)[None] for tree in trees]
        return {"h": rows, "loss": torch.cat(rows).square().sum(1)}


def train(encoder, method):
    """A layer before the encoder, one after it, and in-batch negatives between two calls."""
    torch.manual_seed(0)
    before, after, raw = torch.nn.Linear(3, 4), torch.nn.Linear(4, 4), torch.randn(4, 3)
    network = torch.nn.ModuleList([before, encoder, after])
    optimizer = method(network.parameters(), lr=0.05)
    for _ in range(5):
        features = before(raw)
        queries, keys = (encoder([example(shape, x) for shape in SHAPES]) for x in (features, features.flip(0)))
        scores = after(torch.cat(queries["h"])) @ torch.cat(keys["h"]).T
        optimizer.zero_grad()
        (F.cross_entropy(scores, torch.arange(len(SHAPES))) + 0.1 * keys["loss"].mean()).backward()
        optimizer.step()
    return network.state_dict()


def tree_model():
    return pleat.create(TREE, [example(shape, torch.zeros(4, 4)) for shape in SHAPES])


class InTorch(unittest.TestCase):
    def test_trains_as_pytorch_alone_does(self):
        for method, sparse in ((torch.optim.Adam, []), (torch.optim.SGD, ["embed"])):
            model = tree_model()
            expected = train(Plain(model), method)
            torch.testing.assert_close(
                train(pleat.torch.Module(model, sparse=sparse), method), expected, atol=1e-4, rtol=1e-4
            )
            torch.testing.assert_close(torch.from_numpy(model.parameters["w"]), expected["1.w"], atol=1e-4, rtol=1e-4)

    def test_a_copy_is_a_model_of_its_own(self):
        module = pleat.torch.Module(tree_model())
        twin, trees = copy.deepcopy(module), [example(shape, torch.ones(4, 4)) for shape in SHAPES]
        with torch.no_grad():
            twin.w.zero_()
            self.assertEqual(twin.model.run(trees)[0]["loss"], 0)
            torch.testing.assert_close(module(trees)["h"], Plain(module.model)(trees)["h"])

    def test_weights_that_are_lent_or_moved(self):
        source = "input jsonl\nparam w[2] = ones\ndef main(x) { loss sum(w * w * x) }"
        module = pleat.torch.Module(pleat.create(source, [1]))
        lent = torch.tensor([5.0, 7.0], requires_grad=True)
        torch.func.functional_call(module, {"w": lent}, ([3],))["loss"].sum().backward()
        self.assertEqual((lent.grad.tolist(), module.w.tolist()), ([30, 42], [1, 1]))
        torch.nn.utils.vector_to_parameters(torch.tensor([2.0, 2.0]), module.double().parameters())
        self.assertEqual(module.model.run([1])[0]["loss"], 8)
        module.model.train([1], optimizer="sgd", lr=0.125, progress=False)
        self.assertEqual(module.w.tolist(), [1.5, 1.5])
        torch.testing.assert_close(module([1])["loss"], torch.tensor([4.5], dtype=torch.float64))
        module.load_state_dict({"w": torch.tensor([1.0, 3.0])}, assign=True)
        self.assertEqual(module.model.parameters["w"].tolist(), [1, 3])

    def test_gradients_reach_the_features_of_graphs(self):
        model = pleat.create("""input graphs
            cell spread[n, e](x: [n, 2], sources: int[e], targets: int[e]) {
                return segment_sum(x[sources] ** 2, targets, n)
            }
            def main(g) { output h = spread(g.node_features, g.sources, g.targets) }""")
        xs = [torch.randn(n, 2, requires_grad=True) for n in (3, 2)]
        edges = [torch.tensor([[0, 0, 2], [1, 2, 1]]), torch.tensor([[1], [0]])]
        rows = pleat.torch.Module(model)([{"edge_index": e, "x": x} for e, x in zip(edges, xs)])["h"]
        self.assertRaisesRegex(pleat.Error, "want gradients", model.prepare, [{"edge_index": edges[0], "x": xs[0]}])
        plain = [torch.zeros_like(x).index_add(0, e[1], x[e[0]] ** 2)[None] for e, x in zip(edges, xs)]
        torch.testing.assert_close(rows, plain)
        torch.testing.assert_close(*(torch.autograd.grad(sum(h.sin().sum() for h in hs), xs) for hs in (rows, plain)))

    def test_dropout_is_new_in_each_call_and_kept_for_its_gradient(self):
        module = pleat.torch.Module(
            pleat.create("""param w[64] = ones
            cell drop(x: []) { return dropout(w, 0.5) * x }
            def main(x) { output y = drop(x) }""")
        )
        first, second = (module([1])["y"][0][0] for _ in range(2))
        self.assertFalse(torch.equal(first, second))
        first.sum().backward()
        torch.testing.assert_close(module.w.grad, first)
        torch.testing.assert_close(module.eval()([1])["y"][0][0], torch.ones(64))

    def test_a_model_that_truncates(self):
        module = pleat.torch.Module(
            pleat.create("""param w[1] = ones
            cell step(h: [], x: []) { return w[0] * (h + x) }
            def main(xs) {
                h = 0
                for x in xs {
                    h = step(h, x)
                    output h = h
                    h = truncate(h)
                }
            }""")
        )
        xs = torch.tensor([1.0, 2, 4], requires_grad=True)
        (module([xs])["h"][0] @ torch.tensor([1.0, 10, 100])).backward()
        self.assertEqual((module.w.grad.item(), xs.grad.tolist()), (1 + 30 + 700, [1, 10, 100]))


unittest.main()
