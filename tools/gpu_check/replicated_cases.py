"""Cases for several GPUs. Every answer comes from NumPy."""

import random
from pathlib import Path

import numpy as np
from case import Answer, Array, Case
from EndToEnd.generator import model
from EndToEnd.generator.program import Program

DIGITS = Path(__file__).parents[2] / "docs/examples/digits/digits.mlir"
RANDOM_FLAGS = [[], ["--deterministic"], ["--chunk-bytes=1000"], ["-O0"]]


def random_case(replicas: int, number: int) -> Case:
    """Several random programs in one, since each run pays for starting CUDA and NCCL."""
    flags = RANDOM_FLAGS[number]
    rng = random.Random(f"gpu-check {replicas} {number}")
    in_order = "--deterministic" in flags
    while True:
        program = Program(rng, whole_numbers=not in_order, replicas=replicas, parts=4)
        # Otherwise the answers would not hold for NCCL's order of summing.
        exact = in_order or not program.rounded
        if exact and sum(array.nbytes for array in program.inputs + program.outputs) < 400_000:
            break
    answers = [Answer("exact", array) for array in program.outputs]
    name, steps = f"random{number}", program.steps
    return Case(name, replicas, program.text, program.inputs, answers, steps, flags, number == 0)


def large_case(replicas: int) -> Case:
    """NCCL moves megabytes by other protocols. The GPUs make the data, and return its sums."""
    rows, columns = 128 * replicas, 1024
    rank, row, column = np.indices((replicas, rows, columns))
    x = ((row * column + row + 5 * rank * (column + 1)) % 61).astype(np.float32)
    ops = {
        "all_reduce add %x": model.all_reduce(x, "add"),
        "reduce_scatter add %x dim 0": (pieces := model.reduce_scatter(x, "add", 0)),
        "all_gather %y1 dim 0": model.all_gather(pieces, 0, (rows, columns)),
        "all_to_all %x split 0 concat 0": model.all_to_all(x, 0, 0),
    }
    whole = f"tensor<{rows}x{columns}xf32>"
    piece = f"tensor<{rows // replicas}x{columns}xf32>"
    signatures = [whole, f"{whole} -> {piece}", f"{piece} -> {whole}", f"{whole} -> {whole}"]
    lines, names, types, answers = [], [], [], []
    for i, ((op, y), signature) in enumerate(zip(ops.items(), signatures, strict=True)):
        lines.append(f"%y{i} = shoal.{op} : {signature}")
        for dim in 0, 1:
            answers.append(Answer(f"sums of {op}", y.sum(dim + 1)))
            names.append(name := f"%sums{i}_{dim}")
            types.append(sums := f"tensor<{y.shape[2 - dim]}xf32>")
            lines += [
                f"{name}_start = arith.constant dense<0.0> : {sums}",
                f"{name} = linalg.reduce {{arith.addf}} ins(%y{i} : {signature.split()[-1]})",
                f"    outs({name}_start : {sums}) dimensions = [{dim}]",
            ]
    body = "\n  ".join([*lines, f"return {', '.join(names)} : {', '.join(types)}"])
    text = f"""func.func @main() -> ({", ".join(types)}) {{
  %rank = shoal.rank
  %x = tensor.generate {{
  ^bb0(%i: index, %j: index):
    %product = arith.muli %i, %j : index
    %shift = arith.muli %rank, %j : index
    %n = affine.apply affine_map<(p, i, s, r) -> ((p + i + 5 * (s + r)) mod 61)>
        (%product, %i, %shift, %rank)
    %word = arith.index_cast %n : index to i32
    %value = arith.sitofp %word : i32 to f32
    tensor.yield %value : f32
  }} : {whole}
  {body}
}}
"""
    return Case("large", replicas, text, [], answers)


def train(weights: list[Array], batches: Array, labels: Array) -> list[Array]:
    """What the digits example computes, in f64: the last weights, and each step's loss."""
    w1, b1, w2, b2 = (array.astype(np.float64) for array in weights)
    losses = []
    for images, right in zip(batches.astype(np.float64), np.eye(10)[labels], strict=True):
        hidden = np.tanh(images @ w1 + b1)
        odds = np.exp(hidden @ w2 + b2)
        chances = odds / odds.sum(1, keepdims=True)
        losses.append(-(right * np.log(chances)).sum() / len(images))
        d_scores = (chances - right) / len(images)
        d_sums = d_scores @ w2.T * (1 - hidden**2)
        w1, b1 = w1 - 0.5 * images.T @ d_sums, b1 - 0.5 * d_sums.sum(0)
        w2, b2 = w2 - 0.5 * hidden.T @ d_scores, b2 - 0.5 * d_scores.sum(0)
    return [w1, b1, w2, b2, np.array(losses)]


def training_case(replicas: int) -> Case:
    """The digits example, on noisy copies of ten random images."""
    rng, steps, batch = np.random.default_rng(replicas), 12, 32 * replicas
    labels = rng.integers(10, size=(steps, batch), dtype=np.int32)
    noise = rng.normal(0, 0.2, (steps, batch, 64))
    batches = (rng.uniform(-0.5, 0.5, (10, 64))[labels] + noise).astype(np.float32)
    shapes = {"w1": (64, 48), "b1": (48,), "w2": (48, 10), "b2": (10,)}
    weights = [rng.normal(0, 0.15, shape).astype(np.float32) for shape in shapes.values()]
    results = zip([*shapes, "losses"], train(weights, batches, labels), strict=True)
    answers = [Answer(name, array.astype(np.float32), 2e-5) for name, array in results]
    text = DIGITS.read_text().replace("dim 0 of 128", f"dim 0 of {batch}")
    inputs = [*weights, batches, labels]
    return Case("training", replicas, text, inputs, answers, steps, ["--entry=train"], quick=True)


def replicated_cases(replicas: int) -> list[Case]:
    randoms = [random_case(replicas, number) for number in range(len(RANDOM_FLAGS))]
    return [training_case(replicas), large_case(replicas), *randoms]
