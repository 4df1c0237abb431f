"""Fine-tunes GPT-2 on a text file, with the weights and Adam's state sharded over the replicas."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import shoal
from gpt2 import GPT2, Tree, find, read
from shoal import nn


def training_step(model: GPT2, optimizer: nn.Adam, **options: Any) -> shoal.Jitted:
    """Returns a plain data-parallel step. The option `shard_state` is all that shards it."""
    layouts, data = model.marks(), model.mesh.group("data")

    @shoal.jit(
        replicas=model.mesh.replicas,
        inputs=(shoal.state(layouts), shoal.state(optimizer.marks(layouts)), shoal.split(0, data)),
        outputs=shoal.shared(),
        **options,
    )
    def step(weights: Tree, state: Tree, ids: Tree) -> Tree:
        loss, gradients = shoal.value_and_grad(model.loss)(weights, ids)
        return *optimizer.update(weights, gradients, state), loss

    return step


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--checkpoint", type=Path, help="is resumed from, and saved at the end")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rows", type=int, default=2, help="of a batch, for each data replica")
    parser.add_argument("--length", type=int, default=64, help="the tokens in a row")
    parser.add_argument("--rate", type=float, default=3e-5)
    parser.add_argument("--data", type=int, default=2)
    parser.add_argument("--tensor", type=int, default=1)
    parser.add_argument("--shard-state", type=int, default=3)
    parser.add_argument("--backend")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(find(arguments.model, "tokenizer.json")))
    ids = np.array(tokenizer.encode(arguments.text.read_text(encoding="utf-8-sig")).ids)
    config, weights = read(arguments.model)
    if not 0 < arguments.length <= (longest := min(len(ids) - 1, config.positions)):
        parser.error(f"the text and the model allow a --length from 1 to {longest}")
    rows = np.lib.stride_tricks.sliding_window_view(ids, arguments.length + 1)

    model = GPT2(config, shoal.Mesh(data=arguments.data, tensor=arguments.tensor))
    optimizer = nn.Adam(arguments.rate)
    run = {"weights": weights, "state": optimizer.init(weights)}
    if arguments.checkpoint and arguments.checkpoint.exists():
        run = shoal.load(arguments.checkpoint, like=run)
    step = training_step(
        model, optimizer, shard_state=arguments.shard_state, backend=arguments.backend
    )
    first = int(run["state"]["steps"])
    for number in range(first, first + arguments.steps):
        batch = np.random.default_rng(number).choice(rows, arguments.data * arguments.rows)
        run["weights"], run["state"], loss = step(run["weights"], run["state"], batch)
        print(f"step {number + 1}: loss {float(loss):.4f}", flush=True)
    if arguments.checkpoint:
        shoal.save(arguments.checkpoint, run)


if __name__ == "__main__":
    main()
