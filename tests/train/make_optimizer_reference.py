"""Writes optimizer_reference.txt beside this script: each line is a case, and PyTorch's weights after each step."""

# Only the Python that the benchmarks install for PyTorch has these packages.
# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import optim

STEPS = 5
CASES: dict[str, Callable[[list[torch.Tensor]], optim.Optimizer]] = {
    "sgd": partial(optim.SGD, lr=0.1),
    "momentum": partial(optim.SGD, lr=0.1, momentum=0.9),
    "nesterov": partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    "adagrad": partial(optim.Adagrad, lr=0.1),
    "rmsprop": partial(optim.RMSprop, lr=0.1),
    "adam": partial(optim.Adam, lr=0.1),
    "adamw": partial(optim.AdamW, lr=0.1),
    "sgd_defaults": optim.SGD,
    "adagrad_defaults": optim.Adagrad,
    "rmsprop_defaults": optim.RMSprop,
    "adam_defaults": optim.Adam,
    "adamw_defaults": optim.AdamW,
    "sgd_options": partial(optim.SGD, lr=0.1, momentum=0.5, nesterov=True, weight_decay=0.2),
    "adagrad_options": partial(
        optim.Adagrad, lr=0.1, lr_decay=0.3, initial_accumulator_value=0.5, eps=0.01, weight_decay=0.2
    ),
    "rmsprop_options": partial(
        optim.RMSprop, lr=0.1, alpha=0.8, eps=0.01, momentum=0.5, centered=True, weight_decay=0.2
    ),
    "adam_options": partial(optim.Adam, lr=0.1, betas=(0.7, 0.8), eps=0.01, weight_decay=0.2),
    "adamw_options": partial(optim.AdamW, lr=0.1, betas=(0.7, 0.8), eps=0.01, weight_decay=0.2),
}


def trajectory(make: Callable[[list[torch.Tensor]], optim.Optimizer]) -> list[float]:
    weights = torch.tensor([1.5, -2.0, 0.75, 3.0], dtype=torch.float64, requires_grad=True)
    # One gradient is as small as the default epsilons, and one is zero.
    scales = torch.tensor([1.0, 0.25, 2.0**-27, 0.0], dtype=torch.float64)
    optimizer = make([weights])
    visited: list[float] = []
    for _ in range(STEPS):
        (weights.grad,) = torch.autograd.grad((scales * weights.square()).sum(), [weights])
        optimizer.step()
        visited += weights.tolist()
    return visited


def main() -> None:
    lines = [" ".join([name, *map(repr, trajectory(make))]) + "\n" for name, make in CASES.items()]
    Path(__file__).with_name("optimizer_reference.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
