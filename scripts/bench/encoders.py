#!/usr/bin/env python3
"""Times all-MiniLM-L6-v2 in Pleat beside the runtimes that people use for it, and fetches it from Hugging Face.

`infer` goes from the text of UD EWT dev to embeddings. Pleat's time is that of the whole pipeline, its start included;
a peer's leaves out imports and loading. `tune` fine-tunes a classifier on each layer, beside PyTorch. `exit` does that
for an epoch of SST's binary sentences, and shows what leaving early gains and loses.

It needs transformers and PyTorch, and takes onnxruntime, openvino and ctranslate2 where they are installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import random
import re
import sys
import tempfile
import timeit
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from datasets import read_lines
from peers import encoders as peer
from pleat import REPORT_PEAK, ROOT, Command, best_cost, command, run, time_pipeline
from report import heading, row
from tokenizers import Tokenizer

PASSES = 3  # of inference; the best counts
TUNING = "-b 32 --optimizer adamw --lr 1e-3 --param-lr bert_*=1e-4"
# The texts, a peer's order and the batch; then the targets over the best peer in each precision.
CASES: list[tuple[str, str, int, dict[str, float]]] = [
    ("sentences", "sorted", 32, {"f32": 1.15, "bf16": 1.3, "int8": 1.5}),
    ("documents", "sorted", 32, {"f32": 1.15, "bf16": 1.3, "int8": 1.5}),
    ("sentences", "arrival", 32, {"f32": 1.7}),
    ("sentences", "arrival", 1, {"f32": 2}),
]


def ewt_documents(data: Path) -> list[list[str]]:
    documents: list[list[str]] = []
    for line in read_lines(data / "ud/en_ewt-ud-dev.conllu.gz"):
        if line.startswith("# newdoc"):
            documents.append([])
        elif line.startswith("# text = "):
            documents[-1].append(line.removeprefix("# text = "))
    random.Random(0).shuffle(documents)
    return documents


def sst_sentences(data: Path, part: str) -> list[tuple[str, int]]:
    trees = [tree for tree in read_lines(data / f"sst/{part}.txt.gz") if tree[1] != "2"]
    return [(" ".join(re.findall(r" ([^ ()]+)\)", tree)), int(tree[1] > "2")) for tree in trees]


def write(name: str, lines: Iterable[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def load_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(f"{peer.folder()}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(peer.LONGEST)
    return tokenizer


def pipeline(checkpoint: str, text: str, threads: int, options: str) -> list[Command]:
    return [
        command(f"parse-to-trace -j 1 -c {checkpoint} {text}"),
        command(f"run-forward -j {threads} -c {checkpoint} {options}"),
    ]


def embeddings(path: str) -> peer.Floats:
    lines = Path(path).read_text().splitlines()
    return np.array([json.loads(line)["outputs"]["embedding"][0] for line in lines], np.float32)


def time_peers(texts: dict[str, list[str]], precision: str, threads: int) -> dict[int, dict[str, float]]:
    """Each peer's seconds for each case, by its number. PyTorch is the slowest, and runs only if no other can."""
    names = [
        name for name, (_, offered) in peer.IMPLS.items() if precision in offered and importlib.util.find_spec(name)
    ]
    tokenizer = load_tokenizer()
    seconds: dict[int, dict[str, float]] = {}
    for name in names or ["pytorch"] * (precision != "int8"):
        encode = peer.IMPLS[name][0](precision, threads)
        peer.embed(encode, tokenizer, texts["sentences"][:32], 32, "sorted")
        for number, (kind, order, batch, targets) in enumerate(CASES):
            if precision in targets:
                embed = partial(peer.embed, encode, tokenizer, texts[kind], batch, order)
                seconds.setdefault(number, {})[name] = min(timeit.repeat(embed, number=1, repeat=PASSES))
    return seconds


def infer(data: Path, threads: int, scale: float) -> None:
    documents = ewt_documents(data)
    texts = {
        "sentences": [line for document in documents for line in document][: round(320 * scale)],
        "documents": [" ".join(document) for document in documents[: round(64 * scale)]],
    }
    tokens = {kind: sum(len(found.ids) for found in load_tokenizer().encode_batch(texts[kind])) for kind in texts}
    for kind, lines in texts.items():
        write(kind, lines)
    write("word", ["word"])
    run("checkpoint init -o model.h5 --pretrained", peer.folder())
    print(heading(("Case", "Pleat, tokens/s (peak MiB)", "Peers", "Ratio", "Target", "Cosine to float32")))
    for precision in ("f32", "int8", "bf16")[: 2 + ("avx512_bf16" in Path("/proc/cpuinfo").read_text())]:
        for number, seconds in time_peers(texts, precision, threads).items():
            kind, order, batch, targets = CASES[number]
            options = f"-b {batch} --precision {precision.replace('f32', 'float32')} --json -o {kind}.{precision}"
            cost = best_cost(pipeline("model.h5", kind, threads, options), sorted(os.sched_getaffinity(0)), PASSES, 60)
            cosine = (embeddings(f"{kind}.{precision}") * embeddings(f"{kind}.f32")).sum(1).mean()
            others = ", ".join(f"{name} {tokens[kind] / spent:,.0f}" for name, spent in seconds.items())
            own = f"{tokens[kind] / cost.seconds:,.0f} ({cost.peak_mib:.0f})"
            ratio = f"{min(seconds.values()) / cost.seconds:.2f}"
            case = f"{precision}, {kind}, batch {batch}, peers {order}"
            print(row(case, own, others, ratio, targets[precision], f"{cosine:.4f}"), flush=True)
    start = time_pipeline(pipeline("model.h5", "word", threads, "--json")).seconds
    print(f"\n{tokens} tokens. Each of Pleat's runs includes its start: one word takes {start:.2f} s.")


def prepare(name: str, examples: list[tuple[str, int]]) -> None:
    write(f"{name}.jsonl", (json.dumps({"text": text, "label": label}) for text, label in examples))
    run(f"parse-to-trace -m early-exit -f jsonl {name}.jsonl -o {name}.h5 --pretrained", peer.folder())


def train(name: str, threads: int, options: str = "") -> tuple[float, float]:
    """The seconds of the epoch, and the peak memory."""
    run(f"checkpoint init {name}.h5 -o start.h5 --pretrained", peer.folder())
    words = f"train -j {threads} -c start.h5 {TUNING} {options} --log {name}.log {name}.h5 -o tuned.h5"
    cost = time_pipeline([command(words)])
    return json.loads(Path(f"{name}.log").read_text().splitlines()[-1])["seconds"], cost.peak_mib


def tune(data: Path, threads: int, scale: float) -> None:
    sentences = sst_sentences(data, "train")
    random.Random(0).shuffle(sentences)
    joined = [
        (" ".join(text for text, _ in sentences[20 * i : 20 * i + 20]), i % 2) for i in range(max(2, round(64 * scale)))
    ]
    print(heading(("Texts", "Pleat, tokens/s (peak MiB)", "PyTorch", "Ratio", "Target")))
    for name, examples in {"sentences": sentences[: round(320 * scale)], "documents": joined}.items():
        prepare(name, examples)
        tokens = sum(len(found.ids) for found in load_tokenizer().encode_batch([text for text, _ in examples]))
        seconds, peak = train(name, threads)
        script = [
            sys.executable,
            ROOT / "scripts/bench/peers/torch_encoder.py",
            peer.folder(),
            f"{name}.jsonl",
            threads,
        ]
        theirs = float(run(" ".join(REPORT_PEAK), "--output=peak", *script))
        other = f"{tokens / theirs:,.0f} ({int(Path('peak').read_text()) / 1024:.0f})"
        print(row(name, f"{tokens / seconds:,.0f} ({peak:.0f})", other, f"{theirs / seconds:.2f}", 2.5), flush=True)


def leave_early(data: Path, threads: int, scale: float) -> None:
    examples, development = sst_sentences(data, "train"), sst_sentences(data, "dev")
    examples = random.Random(0).sample(examples, round(len(examples) * min(scale, 1)))
    prepare("train", examples)
    prepare("dev", development[: round(len(development) * scale)])
    steps = max(21, -(-len(examples) // 32))
    seconds, _ = train("train", threads, f"--warmup 20 --schedule linear:20-{steps}")
    print(f"One epoch took {seconds:.0f} s. The targets are 85%, and 1.6x for under half a point.\n")
    print(heading(("SURE", "Accuracy", "Layers", "Speed over the full depth")))
    full = 0.0
    for sure in (2, 0.9, 0.8):
        run(f"checkpoint remodel -c tuned.h5 -D SURE={sure} -o exit.h5")
        cost = time_pipeline(pipeline("exit.h5", "-f jsonl dev.jsonl", threads, "-b 32 --summary -o summary"))
        found, full = json.loads(Path("summary").read_text())["metrics"], full or cost.seconds
        print(row(sure, f"{found['accuracy']:.1%}", f"{found['layers']:.2f}", f"{full / cost.seconds:.2f}"), flush=True)


def main() -> None:
    suites = {"infer": infer, "tune": tune, "exit": leave_early}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=list(suites))
    parser.add_argument("--data", default=os.environ.get("PLEAT_SHARED"), help="holds data/ (default: $PLEAT_SHARED)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="take this many times as many texts")
    args = parser.parse_args()
    if not args.data:
        parser.error("name the public data with --data or PLEAT_SHARED")
    data = Path(args.data).resolve() / "data"
    os.environ["PATH"] = f"{Path(os.environ.get('PLEAT_BIN', ROOT / 'bin')).resolve()}:{os.environ['PATH']}"
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        suites[args.suite](data, args.threads, args.scale)


if __name__ == "__main__":
    main()
