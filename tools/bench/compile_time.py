"""Times `shoal-compile` on programs of growing length, to show that its time grows linearly.

The peer of each size is the same kind of program at a tenth of the size, in the same run.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

COMPILER = Path(__file__).parents[2] / "build/bin/shoal-compile"
SIZES = [100, 1000, 10000]
VECTOR = "tensor<256xf32>"


def function(arguments: list[str], body: list[str], results: list[str]) -> str:
    types = ", ".join([VECTOR] * len(results))
    lines = [*body, f"return {', '.join(results)} : {types}"]
    return f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n" + "\n".join(lines) + "\n}"


def chain(n: int) -> str:
    """Each all-reduce needs the one before, and a kernel lies between them."""
    body = []
    for i in range(n):
        body.append(f"%s{i} = shoal.all_reduce add %x{i} : {VECTOR}")
        body.append(f"%x{i + 1} = arith.mulf %s{i}, %x0 : {VECTOR}")
    return function([f"%x0: {VECTOR}"], body, [f"%x{n}"])


def updates(n: int) -> str:
    """An SGD step over n tensors of state."""
    arguments = [f"%w{i}: {VECTOR} {{shoal.next = {i}}}, %g{i}: {VECTOR}" for i in range(n)]
    body = [f"%m{i} = shoal.all_reduce mean %g{i} : {VECTOR}" for i in range(n)]
    body += [f"%n{i} = arith.subf %w{i}, %m{i} : {VECTOR}" for i in range(n)]
    return function(arguments, body, [f"%n{i}" for i in range(n)])


def inserts(n: int) -> str:
    """One long chain of aliases."""
    body = [
        f"%x{i + 1} = tensor.insert_slice %part into %x{i}[{i % 251}] [4] [1]"
        f" : tensor<4xf32> into {VECTOR}"
        for i in range(n)
    ]
    return function([f"%x0: {VECTOR}", "%part: tensor<4xf32>"], body, [f"%x{n}"])


def seconds_to_compile(text: str, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "program.mlir")
        source.write_text(text)
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            subprocess.run([COMPILER, source, "--replicas", "8", "-o", "/dev/null"], check=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    programs: list[Callable[[int], str]] = [chain, updates, inserts]
    print(f"{'seconds':10}" + "".join(f"{size:>9}" for size in SIZES) + "  last ratio")
    for program in programs:
        times = [seconds_to_compile(program(n), 1 if n == SIZES[-1] else 3) for n in SIZES]
        cells = "".join(f"{seconds:9.2f}" for seconds in times)
        print(f"{program.__name__:10}{cells}{times[-1] / times[-2]:11.1f}x", flush=True)


if __name__ == "__main__":
    main()
