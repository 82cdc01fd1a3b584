"""Writes the files in this folder: what PyTorch gives for tests/models/fit.pleat and imported-lstm.pleat."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn, optim

FOLDER = Path(__file__).parent
STEPS = 3

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "": optim.Adam,
    "--optimizer sgd --lr 0.1 --weight-decay 0.2": partial(optim.SGD, lr=0.1, weight_decay=0.2),
    "--optimizer sgd --lr 0.1 --momentum 0.5": partial(optim.SGD, lr=0.1, momentum=0.5),
    "--optimizer momentum": partial(optim.SGD, momentum=0.9),
    "--optimizer adagrad": partial(optim.Adagrad, eps=1e-8),
    "--optimizer rmsprop": optim.RMSprop,
    "--optimizer rmsprop --momentum 0.8 --rho 0.9": partial(optim.RMSprop, momentum=0.8, alpha=0.9),
    "--optimizer adadelta": optim.Adadelta,
    "--lr 0.1 --beta1 0.7 --beta2 0.9 --epsilon 0.01 --weight-decay 0.3": partial(
        optim.Adam, lr=0.1, betas=(0.7, 0.9), eps=0.01, weight_decay=0.3
    ),
    "--lr 0.1 --optimizer adamw": partial(optim.AdamW, lr=0.1),
    "--optimizer sgd --lr 0.1 --clip 2": partial(optim.SGD, lr=0.1),
    "--optimizer sgd --lr 0.1 --clip-value 0.5": partial(optim.SGD, lr=0.1),
}


def draw(*shape: int) -> torch.Tensor:
    return (torch.randn(shape, dtype=torch.float64) * 100).round() / 100


def write_examples(name: str, inputs: torch.Tensor) -> None:
    (FOLDER / name).write_text("".join(json.dumps({"x": x}) + "\n" for x in inputs.tolist()))


def digits(values: torch.Tensor) -> str:
    return " ".join(f"{value:.8g}" for value in values.flatten().tolist())


def fit(options: str, inputs: torch.Tensor) -> torch.Tensor:
    w = torch.full(inputs.shape[1:], 0.5, dtype=torch.float64, requires_grad=True)
    optimizer = OPTIMIZERS[options]([w])
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.autograd.backward((w * inputs - 1).square().sum(1).mean())
        if "--clip " in options:
            nn.utils.clip_grad_norm_(w, float(options.split()[-1]))
        if "--clip-value " in options:
            nn.utils.clip_grad_value_(w, float(options.split()[-1]))
        optimizer.step()
    return w


def write_optimizers() -> None:
    inputs = draw(2, 21)
    write_examples("fit.jsonl", inputs)
    lines = (f"{options}:{digits(fit(options, inputs))}\n" for options in OPTIMIZERS)
    (FOLDER / "fit-weights.txt").write_text("".join(lines))


def write_lstm() -> None:
    """Each of the four float types holds a tensor, and the outputs come from the rounded weights."""
    model = nn.ModuleDict({"lstm": nn.LSTM(3, 4, batch_first=True), "dense": nn.Linear(4, 2)})
    types = {"lstm.weight_ih_l0": torch.float16, "lstm.weight_hh_l0": torch.bfloat16, "dense.weight": torch.float64}
    weights = {name: tensor.to(types.get(name, torch.float32)) for name, tensor in model.state_dict().items()}
    save_file(weights, FOLDER / "lstm.safetensors")
    model.load_state_dict(weights)
    inputs = draw(2, 5, 3)
    write_examples("lstm.jsonl", inputs)
    (FOLDER / "lstm-outputs.txt").write_text(digits(model["dense"](model["lstm"](inputs.float())[0])) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    write_optimizers()
    write_lstm()
