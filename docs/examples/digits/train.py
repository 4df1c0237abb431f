"""Trains digits.mlir on four replicas, and checks that one replica learns the same weights."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

Array = NDArray[Any]

PROGRAM = Path(__file__).with_name("digits.mlir")
REPLICAS = 4
BATCH = 128
STEPS = 800
HELD_OUT = 3 * BATCH
MIN_ACCURACY = 0.95
# The two runs add the same numbers in different orders, so they differ by rounding.
MAX_DIFFERENCE = 1e-4


def run(
    runner: list[str], entry: str, replicas: int, inputs: list[Array], results: int
) -> list[Array]:
    """Runs one function of the program, for as many steps as its last input has batches."""
    # Shapes are static, and the program's are for a quarter of a batch.
    text = PROGRAM.read_text().replace(
        f"tensor<{BATCH // REPLICAS}x", f"tensor<{BATCH // replicas}x"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / PROGRAM.name).write_text(text)
        command = [*runner, str(folder / PROGRAM.name), f"--entry={entry}"]
        command += [f"--replicas={replicas}", f"--steps={len(inputs[-1])}"]
        for position, array in enumerate(inputs):
            np.save(path := folder / f"input{position}.npy", array)
            command.append(f"--input={path}")
        outputs = [folder / f"output{position}.npy" for position in range(results)]
        command += [f"--output={path}" for path in outputs]
        if subprocess.run(command, check=False).returncode != 0:
            sys.exit(f"{runner[0]} could not run @{entry}")
        return [np.load(path) for path in outputs]


def initial_weights(rng: np.random.Generator) -> list[Array]:
    weights = []
    for inputs, outputs in [(64, 48), (48, 10)]:
        weights += [rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)]
    return [array.astype(np.float32) for array in weights]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", nargs=argparse.PARSER, help="shoal-run, and any options for it")
    runner = parser.parse_args().runner

    rng = np.random.default_rng(0)
    pixels, digits = load_digits(return_X_y=True)
    images, labels = (pixels / 16).astype(np.float32), digits.astype(np.int32)
    held_out, seen = np.split(rng.permutation(len(images)), [HELD_OUT])
    batches = np.stack([rng.choice(seen, BATCH, replace=False) for _ in range(STEPS)])
    inputs = [*initial_weights(rng), images[batches], labels[batches]]

    print(f"Training on {len(seen)} digits: {STEPS} batches of {BATCH}, on {REPLICAS} replicas")
    *weights, losses = run(runner, "train", REPLICAS, inputs, results=5)
    for step in [1, *range(100, STEPS + 1, 100)]:
        print(f"  step {step:3}: loss {losses[step - 1]:.4f}")

    questions = images[held_out].reshape(-1, BATCH, 64)
    (chances,) = run(runner, "predict", REPLICAS, [*weights, questions], results=1)
    accuracy = np.mean(chances.argmax(-1).ravel() == labels[held_out])
    print(f"Accuracy on {HELD_OUT} held-out digits: {accuracy:.1%}")

    *alone, _ = run(runner, "train", 1, inputs, results=5)
    difference = np.max([np.abs(a - b).max() for a, b in zip(weights, alone, strict=True)])
    print(f"Largest difference from the weights of one replica on whole batches: {difference:.1e}")

    if accuracy < MIN_ACCURACY:
        sys.exit(f"expected an accuracy of at least {MIN_ACCURACY:.0%}")
    if np.isnan(difference) or difference > MAX_DIFFERENCE:
        sys.exit(f"expected the weights to differ by at most {MAX_DIFFERENCE:.0e}")


if __name__ == "__main__":
    main()
