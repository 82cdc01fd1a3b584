"""What transformers and sentence-transformers give for a folder, in the form of `run-forward --json | jq .outputs`.

`reference.py FOLDER TEXTS` prints that for any folder; a tab parts a reranker's two texts.
`reference.py --record MINILM` rewrites the files in expected/, which the tests compare with.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent


def read_lines(path):
    return Path(path).read_text(encoding="utf-8").split("\n")[:-1]


def pieces(folder, lines):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for line in lines:
        found = tokenizer(line, add_special_tokens=False, return_offsets_mapping=True)
        places = found["offset_mapping"]
        yield {"pieces": [" ".join(f"{p}:{a}-{b}" for p, (a, b) in zip(found.tokens(), places, strict=True))]}


@torch.inference_mode()
def outputs(folder, lines):
    config = transformers.AutoConfig.from_pretrained(folder)
    architecture = config.architectures[0]
    if not architecture.endswith("Classification"):
        yield from ({"embedding": [row.tolist()]} for row in SentenceTransformer(str(folder)).encode(lines))
        return
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = getattr(transformers, architecture).from_pretrained(folder).eval()
    for line in lines:
        texts = [[text] for text in (line.split("\t", 1) if config.num_labels == 1 else [line])]
        longest = min(tokenizer.model_max_length, config.max_position_embeddings)
        inputs = tokenizer(
            *texts, truncation=True, max_length=longest, return_offsets_mapping=True, return_tensors="pt"
        )
        places = inputs.pop("offset_mapping")[0, 1:-1]
        logits = model(**inputs).logits
        result = {}
        if logits.dim() == 3:
            logits = logits[0, 1:-1]
            result = {"start": places[:, 0].tolist(), "end": places[:, 1].tolist()}
        yield result | {"logits": logits.tolist(), "label": [config.id2label[int(k)] for k in logits.argmax(-1)]}


def write(rows, file):
    for row in rows:
        short = json.loads(json.dumps(row), parse_float=lambda text: float(f"{float(text):.6g}"))
        print(json.dumps(short, ensure_ascii=False), file=file)


def record(minilm):
    texts = read_lines(HERE / "texts.txt")
    for name, *options in map(str.split, read_lines(HERE / "folders.txt")):
        with tempfile.TemporaryDirectory() as folder, (HERE / f"expected/{name}.jsonl").open("w") as file:
            subprocess.run([sys.executable, HERE / "folder.py", folder, *options], check=True)
            write(outputs(folder, texts), file)
            if name in ("embedding", "tagger"):
                with (HERE / f"expected/{name}-pieces.jsonl").open("w") as other:
                    write(pieces(folder, read_lines(HERE / "unicode.txt")), other)
    with (HERE / "expected/minilm.jsonl").open("w") as file:
        write(({"embedding": [row["embedding"][0][:16]]} for row in outputs(minilm, texts)), file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1] == "--record":
        record(sys.argv[2])
    else:
        write(outputs(sys.argv[1], read_lines(sys.argv[2])), sys.stdout)
