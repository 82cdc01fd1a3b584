"""The Python package against the tools, which are on the PATH, and against arithmetic."""

import gc
import json
import os
import pickle
import signal
import subprocess
import threading
import unittest

import numpy as np
import pleat

TREES = ["(3 (2 a) (4 (1 b) (2 c)))", "(1 (1 b) (0 d))", "(2 c)", "(4 (3 (2 a) (2 a)) (1 e))"] * 5
MINILM = os.environ.get("PLEAT_MINILM") or os.path.join(os.path.dirname(__file__), "../../build/all-MiniLM-L6-v2")
LINEAR = """
param w[2, 3]
cell apply[n](x: [n, 3]) { return x @ w.T }
def main(example) {
    output y = apply(example.x)
    output note = example.note
}
"""


def shell(command):
    return subprocess.run(["bash", "-ec", command], check=True, stdout=subprocess.PIPE, text=True).stdout


def tree_model():
    return pleat.create("treelstm", TREES, defines={"E": 4, "H": 3, "DROPOUT": 0.25}, seed=3)


class Package(unittest.TestCase):
    def assert_same_weights(self, a, b):
        self.assertEqual(list(a.parameters), list(b.parameters))
        for name, weights in a.parameters.items():
            np.testing.assert_array_equal(weights, b.parameters[name])

    def test_does_what_the_tools_do(self):
        with open("trees.txt", "w") as file:
            file.write("\n".join(TREES))
        lines = shell("""parse-to-trace -m treelstm -D E=4 -D H=3 -D DROPOUT=0.25 trees.txt -o trees.h5
            checkpoint init --seed 3 trees.h5 -o start.h5
            train -q -c start.h5 --epochs 2 -b 3 --optimizer adagrad --lr 0.1 --log log --valid trees.h5 \
                trees.h5 -o end.h5
            run-forward -c end.h5 --json trees.h5""").splitlines()
        model, trees = tree_model(), pleat.read("trees.txt", "trees")
        log = model.train(trees, valid=TREES, epochs=2, batch=3, optimizer="adagrad", lr=0.1, progress=False)
        self.assert_same_weights(model, pleat.load("end.h5"))
        with open("log") as file:
            self.assertEqual([line["valid"] for line in log], [json.loads(line)["valid"] for line in file])
        for examples in (trees, TREES, model.prepare(trees)):
            for result, line in zip(model.run(examples, batch=2), map(json.loads, lines), strict=True):
                self.assertEqual((result["id"], result["metrics"]), (line["id"], line["metrics"]))
                self.assertEqual(result["loss"], np.float32(line["loss"]))
                np.testing.assert_array_equal(result["outputs"]["logits"], np.float32(line["outputs"]["logits"]))
        model.save("saved.h5")
        model.save_traces(trees, "saved-trees.h5")
        self.assertEqual(shell("run-forward -c saved.h5 --json saved-trees.h5").splitlines(), lines)
        self.assertIn("inner", model.profile(trees).html)
        self.assert_same_weights(model, pickle.loads(pickle.dumps(model)))

    def test_arrays_of_any_kind_and_views_of_weights(self):
        model = pleat.create(LINEAR)
        x = np.arange(12).reshape(4, 3)
        forms = [x, x[::2].astype(">f8"), np.asfortranarray(x, np.float16), [tuple(x[1])], x.astype(np.longdouble)]
        w = model.parameters["w"]
        for scale in (1, 2):
            w[:] = scale * np.arange(6).reshape(2, 3)
            for form, result in zip(forms, model.run({"x": form, "note": ["é", None, 2**60]} for form in forms)):
                np.testing.assert_array_equal(result["outputs"]["y"], [np.float32(form) @ w.T])
                self.assertEqual(result["outputs"]["note"], [["é", None, 2**60]])
        self.assertEqual(model.run([]), [])
        del model
        gc.collect()
        self.assertEqual(w[1, 2], 10)

    def test_graphs_in_the_form_of_pytorch_geometric(self):
        graphs = [{"edge_index": np.array([[0, 1], [1, 0]]), "node_labels": ["C", kind], "y": kind} for kind in "NO"]
        model = pleat.create("mpnn", graphs)
        self.assertEqual(model.vocabulary("classes"), ["N", "O"])
        model.train(graphs, epochs=30, optimizer="adam", lr=0.01, progress=False)
        self.assertEqual([result["outputs"]["class"] for result in model.run(graphs)], [["N"], ["O"]])

    def test_stopped_training_goes_on_exactly(self):
        def interrupt(line):
            os.kill(os.getpid(), signal.SIGINT)

        whole, broken = tree_model(), tree_model()
        whole.train(TREES, batch=2, progress=False)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt):
            broken.train(TREES, batch=2, log_every=2, callback=interrupt, progress=False)
        log = broken.train(TREES, log_every=2, callback=lambda line: not broken.run(TREES), progress=False)
        self.assertLess(log[-1]["steps"], 10)
        broken.train(TREES, progress=False)
        self.assert_same_weights(whole, broken)

    def test_bad_input_is_an_exception_and_harms_nothing(self):
        model, endless, deep = pleat.create(LINEAR), [], []
        endless.append(endless)
        for _ in range(50000):
            deep = [deep]
        good = {"x": [[1, 2, 3]], "note": 0, "unused": deep}
        for bad, kind, message in [
            ({"x": [[1, 2]]}, pleat.Error, "example 1: "),
            ({"x": endless}, ValueError, "example 1 contains itself"),
            ({"x": {1}}, TypeError, "example 1 holds a <class 'set'>"),
            ({1: 2}, TypeError, "the key 1 is not a string"),
            ("a\0b", ValueError, "holds a NUL"),
            ("\ud800", UnicodeError, "surrogates"),
            (10**400, OverflowError, "too large"),
        ]:
            self.assertRaisesRegex(kind, message, model.run, [good, bad])
        self.assertRaisesRegex(TypeError, "parts of a list", model.run, [model.prepare([good])[0]])
        self.assertRaisesRegex(TypeError, "list of examples", model.run, good)
        self.assertRaisesRegex(pleat.Error, "another model", model.run, tree_model().prepare(TREES))
        self.assertRaisesRegex(pleat.Error, "absent.h5", pleat.load, "absent.h5")
        self.assertRaisesRegex(pleat.Error, "words needs examples", pleat.create, "treelstm")
        self.assertRaisesRegex(pleat.Error, "--lr", model.train, [good], lr="fast")
        self.assertRaises(pleat.Error, tree_model().train, [], progress=False)
        self.assertEqual(model.run([good])[0]["outputs"]["y"].shape, (1, 1, 2))

    @unittest.skipUnless(os.path.isdir(MINILM), "MiniLM has not been downloaded")
    def test_a_pretrained_folder_gives_what_the_tools_give(self):
        line = shell(f"""checkpoint init --pretrained '{MINILM}' -o minilm.h5
            echo 'A café, unheard of.' | parse-to-trace -c minilm.h5 | run-forward -c minilm.h5 --json""")
        model, texts = pleat.pretrained(MINILM), ["A café, unheard of."]
        for examples in (texts, model.prepare(texts)):
            np.testing.assert_array_equal(
                model.run(examples)[0]["outputs"]["embedding"], np.float32(json.loads(line)["outputs"]["embedding"])
            )

    def test_threads_share_a_model(self):
        model, found = tree_model(), []
        losses = [result["loss"] for result in model.run(TREES)]
        threads = [
            threading.Thread(target=lambda: found.append([r["loss"] for r in model.run(TREES * 20)])) for _ in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(found, [losses * 20] * 4)


unittest.main()
