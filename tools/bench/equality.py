"""Times the equality analysis and its checks, against the program's length and the replica count.

The peer of each time is the same program on 8 replicas, or one a tenth as long, in the same run.
"""

import re
import subprocess
from pathlib import Path

OPT = Path(__file__).parents[2] / "build/bin/shoal-opt"
LAYERS = [100, 1000, 10000]
REPLICAS = [8, 4096]
VECTOR = "tensor<256xf32>"


def program(layers: int, replicas: int, *, own_offsets: bool) -> str:
    """Each layer has arithmetic on ranks, a loop, a branch and three collectives.

    With `own_offsets` no two layers compute the same number from the rank, which is the worst case.
    """
    columns = f"over <orthogonal {replicas // 2}>"
    body = [
        f"""
        %layer{i} = arith.constant {i if own_offsets else i % 4} : index
        %stage{i} = arith.divui %rank, %two : index
        %offset{i} = arith.addi %stage{i}, %layer{i} : index
        %ours{i} = arith.cmpi ult, %offset{i}, %two : index
        %loop{i} = scf.for %i = %zero to %two step %one iter_args(%old = %w{i}) -> {VECTOR} {{
          %own = arith.mulf %old, %x : {VECTOR}
          %new = scf.if %ours{i} -> {VECTOR} {{
            %pair = shoal.all_reduce max %own over <consecutive 2> : {VECTOR}
            scf.yield %pair : {VECTOR}
          }} else {{
            scf.yield %own : {VECTOR}
          }}
          scf.yield %new : {VECTOR}
        }}
        %rows{i} = shoal.all_reduce add %loop{i} over <consecutive 2> : {VECTOR}
        %w{i + 1} = shoal.all_reduce add %rows{i} {columns} : {VECTOR}"""
        for i in range(layers)
    ]
    return f"""module attributes {{shoal.replicas = {replicas}}} {{
      func.func @main(%w0: {VECTOR} {{shoal.shared = #shoal.group<all>, shoal.next = 0}},
                      %x: {VECTOR}) -> {VECTOR} {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %two = arith.constant 2 : index
        %rank = shoal.rank {"".join(body)}
        return %w{layers} : {VECTOR}
      }}
    }}"""


def milliseconds(text: str) -> float:
    """The best of three runs of the pass alone, by MLIR's own timer."""
    command = [str(OPT), "--shoal-check-equality", "--mlir-timing", "--mlir-disable-threading"]
    command += ["--verify-each=false", "--emit-bytecode", "-o", "/dev/null"]
    times = []
    for _ in range(3):
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
        (seconds,) = re.findall(r"([\d.]+) \(.*%\) +CheckEqualityPass", done.stderr)
        times.append(1000 * float(seconds))
    return min(times)


def main() -> None:
    print(f"{'ms for layers':28}" + "".join(f"{n:>9}" for n in LAYERS) + "  last ratio")
    for own_offsets in False, True:
        rows = []
        for replicas in REPLICAS:
            times = [milliseconds(program(n, replicas, own_offsets=own_offsets)) for n in LAYERS]
            name = f"{replicas} replicas{', own offsets' if own_offsets else ''}"
            cells = "".join(f"{time:9.1f}" for time in times)
            print(f"{name:28}{cells}{times[-1] / times[-2]:11.1f}x", flush=True)
            rows.append(times)
        print(f"{'  ratio':28}" + "".join(f"{b / a:8.1f}x" for a, b in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
