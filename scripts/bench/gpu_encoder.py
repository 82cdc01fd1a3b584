"""Usage: gpu_encoder.py FOLDER JSONL DEVICE BATCH SECONDS. Prints the texts a second of `transformers`, as JSON.

It is a classifier on the folder's encoder, in float32. The texts are cut into pieces beforehand, and sorted by length.
"""

import json
import sys
import time
from pathlib import Path

import torch
import transformers

RATE = 1e-6


def main(folder: str, data: str, device: str, batch: int, seconds: float) -> None:
    transformers.logging.set_verbosity_error()
    examples = [json.loads(line) for line in Path(data).read_text(encoding="utf-8").splitlines()]
    classes = sorted({example["label"] for example in examples})
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=len(classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    rows = [{**tokenizer(e["text"], truncation=True), "labels": classes.index(e["label"])} for e in examples]
    rows.sort(key=lambda row: len(row["input_ids"]))
    batches = [tokenizer.pad(rows[at : at + batch], return_tensors="pt") for at in range(0, len(rows), batch)]

    def one_pass(training: bool) -> float:
        model.train(training)
        start = time.perf_counter()
        with torch.set_grad_enabled(training):
            for tensors in batches:
                loss = model(**{name: tensor.to(device) for name, tensor in tensors.items()}).loss
                if training:
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
        loss.item()  # waits for the card
        return time.perf_counter() - start

    rates = {}
    for mode in "train", "infer":
        times = [one_pass(mode == "train")]
        while sum(times[1:]) < seconds:
            times.append(one_pass(mode == "train"))
        rates[mode] = len(rows) / min(times)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), float(sys.argv[5]))
