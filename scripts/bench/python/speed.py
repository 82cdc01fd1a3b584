"""The Python package against the tools, and its PyTorch module against the `level` peer.

Usage: PYTHONPATH=build/python PATH=$PWD/bin:$PATH python scripts/bench/python/speed.py DATA MINILM_FOLDER [SHARE]

Run `make all python` first. DATA has the public data sets, and SHARE (1) scales the number of examples. The tools are
timed from the data's file and the checkpoint, and the package from Python's objects and the checkpoint.
"""

import gzip
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[1]))  # last, as it has a `pleat` of its own
pleat, drive = (importlib.import_module(name) for name in ("pleat", "peers.drive"))
DATA, MINILM = (Path(path).resolve() for path in sys.argv[1:3])
SHARE = float(sys.argv[3]) if len(sys.argv) > 3 else 1


def seconds(work):
    times = []
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run(["bash", "-eo", "pipefail", "-c", work], check=True) if isinstance(work, str) else work()
        times.append(time.perf_counter() - start)
    return min(times)


def show(name, other, own):
    print(f"{name:42} {other:7.3f} s {own:7.3f} s {other / own:6.2f}x", flush=True)


def compare(name, examples, files, epochs):
    def train():
        options = {"epochs": epochs, "batch": 32, "optimizer": "sgd", "lr": 1e-4, "progress": False}
        pleat.load("start.h5").train(examples, output="end.h5", **options)

    trace = f"parse-to-trace -c start.h5 {files}"
    tools = seconds(f"{trace} | run-forward -c start.h5 -o results.h5")
    show(f"{name}: run", tools, seconds(lambda: pleat.load("start.h5").run(examples)))
    tools = seconds(f"{trace} | train -q -c start.h5 --epochs {epochs} -b 32 --optimizer sgd --lr 1e-4 -o end.h5")
    show(f"{name}: train", tools, seconds(train))


def compare_module(count):
    driver = drive.Driver(
        "torch_treelstm", "level", Path("start.h5"), Path("trees.txt"), min(8, len(os.sched_getaffinity(0))), "cpu"
    )
    parsed, trees = driver.examples(count), pleat.read("trees.txt", "trees")[:count]
    level = seconds(lambda: driver.run(parsed, 64, True))
    for sparse in (["embed"], []):
        module = pleat.torch.Module(pleat.load("start.h5"), sparse=sparse)
        optimizer = torch.optim.SGD(module.parameters(), lr=1e-6)

        def epoch(module=module, optimizer=optimizer):
            for first in range(0, count, 64):
                optimizer.zero_grad()
                module(trees[first : first + 64])["loss"].sum().backward()
                optimizer.step()

        show(f"TreeLSTM: Module, {'sparse' if sparse else 'dense'}, against level", level, seconds(epoch))


def leaves(tree):
    return [word for child in tree["children"] for word in leaves(child)] or [tree["word"]]


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    warnings.filterwarnings("ignore", "not in the folder")
    print(f"{'':42} {'other':>9} {'Python':>9}")
    lines = gzip.decompress((DATA / "sst/train.txt.gz").read_bytes()).splitlines(keepends=True)
    Path("trees.txt").write_bytes(b"".join(lines[: int(SHARE * len(lines))]))
    trees = pleat.read("trees.txt", "trees")

    graphs = pleat.read(DATA / "proteins", "tu")
    pleat.create("gat", graphs).save("start.h5")
    compare("gat", graphs, f"'{DATA}/proteins'", 3)

    texts = [{"text": " ".join(leaves(tree)), "label": str(tree["label"])} for tree in trees[: len(trees) // 48]]
    Path("texts.jsonl").write_text("".join(json.dumps(text) + "\n" for text in texts))
    pleat.pretrained(MINILM, texts, source="bert-classifier").save("start.h5")
    compare("MiniLM", texts, "-f jsonl texts.jsonl", 1)

    pleat.create("treelstm", trees).save("start.h5")
    compare("TreeLSTM", trees, "trees.txt", 1)
    compare_module(len(trees) // 4)
