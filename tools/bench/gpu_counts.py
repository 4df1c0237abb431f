"""Counts what one replica's training step asks of an H100. It needs no GPU, and times nothing.

Device memory: a kernel or a cuBLAS call reads each operand that it uses once, and writes each
output once. The least is what the matmuls' operands take, and one read and write of the state.
Neither figure counts NCCL's own copies, or gives credit for a cache.

The wire: what a replica sends in a ring. The least is one all-reduce of the gradients and the loss,
or with split weights, of a layer's activations twice in each direction.
"""

import math
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from contenders.models import MODELS, REPLICAS, Model
from contenders.with_shoal import training_step
from shoal import nn

OPT = Path(__file__).parents[2] / "build/bin/shoal-opt"
TARGET = "h100"
MEMREF = re.compile(r"memref<((?:\d+x)*)[a-z]+(\d+)(?:, strided<\[([^]]*)\])?")
# How many times a ring passes on all but one's own part of a call's larger buffer.
RING_PASSES = {"all_reduce": 2, "reduce_scatter": 1, "all_gather": 1}


def run_passes(text: str, *passes: str) -> str:
    return subprocess.check_output([OPT, "-mlir-print-local-scope", *passes], input=text, text=True)


def read_ops(text: str) -> Iterator[tuple[str, str, int]]:
    """Yields each op of the step, with the lines of its body and how often it runs."""
    step = re.findall(r"^  func.func @.*?{\n(.*?)^  }", text, re.M | re.S)[0]
    constants: dict[str, int] = {}
    loops: list[tuple[str, int]] = []
    for op in re.finditer(r"^( +)(?:(linalg.generic.*)\n((?:.*\n)*?)\1}|(.*))", step, re.M):
        indent, line = op[1], op[2] or op[4]
        if found := re.match(r"(%\S+) = arith.constant (\d+) : index", line):
            constants[found[1]] = int(found[2])
        elif found := re.search(r"scf.for \S+ = (\S+) to (\S+) step (\S+)", line):
            loops.append((indent, len(range(*(constants[name] for name in found.groups())))))
        elif re.search(r"scf.(if|while)", line):
            raise ValueError(f"expected a step whose ops can be counted, but got '{line}'")
        elif loops and loops[-1][0] == indent:
            loops.pop()
        yield line, op[3] or "", math.prod(trip_count for _, trip_count in loops)


def read_operands(line: str, pattern: str) -> list[tuple[str, int]]:
    """Returns the name and bytes of each operand. `pattern` finds the names and the types."""
    found = re.search(pattern, line)
    if not found:
        return []
    sizes = []
    for kind in re.split(r", (?=[a-z]+[\d<]|index)(?!strided)", found[2]):
        buffer = MEMREF.match(kind)
        shape, bits, strides = buffer.groups("") if buffer else ("0x", "0", "")
        lengths = [int(length) for length in shape.split("x")[:-1]]
        steps = strides.split(", ") if strides else ["1"] * len(lengths)
        elements = math.prod(n for n, step in zip(lengths, steps, strict=True) if step != "0")
        sizes.append(elements * math.ceil(int(bits) / 8))
    return list(zip(re.split(", | into ", found[1]), sizes, strict=True))


def count_bytes(line: str, body: str) -> int:
    if body:
        inputs, outputs = (read_operands(line, rf"{k}\((.*?) : (.*?)\)") for k in ("ins", "outs"))
        header, _, rest = body.partition("\n")
        used = set(re.findall(r"%\w+", rest))
        pairs = zip(inputs + outputs, re.findall(r"%\w+", header), strict=True)
        read = [operand for operand, name in pairs if name in used]
    else:
        operands = read_operands(line, r"(%.*?) : (.*)")
        read, outputs = operands if "accumulate" in line else operands[:2], operands[2:]
    return sum(size for _, size in [*set(read), *outputs])


def ring_bytes(op: str, size: int, members: int) -> float:
    return RING_PASSES[op] * size * (members - 1) / members


def least_on_the_wire(model: Model) -> float:
    if model.is_tensor_parallel:
        elements = 4 * model.layers * math.prod(model.batch)
    else:
        elements = model.layers * sum(map(math.prod, model.shapes().values())) + 1
    return ring_bytes("all_reduce", 4 * elements, REPLICAS)


def count(model: Model) -> dict[str, Any]:
    weights, *batch = model.data()
    arguments = weights, nn.Adam().init(weights), batch
    step = training_step(model, target=TARGET)
    report = step.compile(*arguments).report
    lowered = run_passes(
        step.lower(*arguments),
        f"--shoal-lower=replicas={REPLICAS} target={TARGET}",
        "--shoal-find-matmuls=blas-strides",
    )
    calls, moved = Counter[str](), Counter[str]()
    for line, body, times in read_ops(lowered):
        if line.startswith(("linalg.", "host.matmul")):
            kind = "kernel" if body else "matmul"
            calls[kind] += times
            moved[kind] += times * count_bytes(line, body)
    # A large reduction takes two launches.
    outlined = read_ops(run_passes(lowered, "--shoal-outline-gpu-kernels"))
    least = moved["matmul"] + 2 * report["state_bytes"]
    wire = sum(
        call["times"] * ring_bytes(call["op"], call["bytes"], call["group_size"])
        for call in report["calls"]
    )
    return {
        "kernels": sum(times for line, _, times in outlined if "host.launch" in line),
        "cuBLAS": calls["matmul"],
        "NCCL": report["launches"],
        "memory MiB": f"{moved.total() / 2**20:.1f}",
        "least MiB": f"{least / 2**20:.1f}",
        "memory/least": f"{moved.total() / least:.2f}",
        "wire MiB": f"{wire / 2**20:.2f}",
        "wire/least": f"{wire / least_on_the_wire(model):.2f}",
    }


def main() -> None:
    for row, (name, model) in enumerate(MODELS.items()):
        counts = count(model)
        if row == 0:
            print(f"{'model':16}" + "".join(f"{key:>{len(key) + 2}}" for key in counts))
        print(f"{name:16}" + "".join(f"{n:>{len(key) + 2}}" for key, n in counts.items()))


if __name__ == "__main__":
    main()
