"""Times Shoal's matmul beside its peers, on the products of three models' training steps.

Everything is f32 on one core. The contenders take shuffled turns on the same operands, each
result is checked against float64, and the table gives GFLOP/s from each one's median time.
"""

import argparse
import ctypes
import mmap
import os
import random
import statistics
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

# OpenBLAS reads these as it loads: one thread, and the kernels that it finds best.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from numpy.typing import NDArray

Matrices = NDArray[np.float32]
Contender = Callable[[Matrices, Matrices, Matrices], object]

ROUNDS = 15
SHOAL_F32 = 6


class Layer(NamedTuple):
    """`copies` products y = x @ w, each with its own operands, so that none stays in L2."""

    name: str
    copies: int
    rows: int
    inputs: int
    outputs: int
    transposed: bool = False  # Whether w is stored by columns.


LAYERS = [
    Layer("wide MLP", 8, 32, 1024, 1024),
    Layer("deep MLP", 100, 32, 128, 128),
    Layer("projection", 16, 512, 256, 256),
    Layer("feed-forward in", 4, 512, 256, 1024),
    Layer("feed-forward out", 4, 512, 1024, 256),
    Layer("attention scores", 64, 128, 64, 128, transposed=True),
    Layer("attention values", 64, 128, 128, 64),
]


def matrices(*shape: int) -> Matrices:
    """Returns random matrices, aligned and on huge pages where the system grants them."""
    count = int(np.prod(shape))
    huge = 2 << 20
    memory = mmap.mmap(-1, 4 * count + 2 * huge, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    offset = -np.frombuffer(memory, np.uint8).ctypes.data % huge
    result = np.frombuffer(memory, np.float32, count, offset).reshape(shape)
    np.random.default_rng(shape).random(dtype=np.float32, out=result)
    result -= 0.5
    return result


def products(layer: Layer) -> Iterator[tuple[str, Matrices, Matrices, Matrices]]:
    """Yields the name, A, B and C of each of a layer's three products."""
    x = matrices(layer.copies, layer.rows, layer.inputs)
    y = matrices(layer.copies, layer.rows, layer.outputs)
    if layer.transposed:
        w = matrices(layer.copies, layer.outputs, layer.inputs).mT
        gradient = y.mT, x
    else:
        w = matrices(layer.copies, layer.inputs, layer.outputs)
        gradient = x.mT, y
    for name, (a, b) in {"y": (x, w), "dx": (y, w.mT), "dw": gradient}.items():
        yield name, a, b, matrices(layer.copies, a.shape[1], b.shape[2])


def native(function: Callable[..., object]) -> Contender:
    """Adapts a function of matmul.cpp, which takes a `ShoalMatmul` and three pointers."""

    def run(a: Matrices, b: Matrices, c: Matrices) -> None:
        strides = [stride // 4 for x in (a, b, c) for stride in x.strides]
        product = (ctypes.c_int64 * 15)(SHOAL_F32, 0, *c.shape, a.shape[2], *strides)
        function(product, *(ctypes.c_void_p(x.ctypes.data) for x in (a, b, c)))

    return run


def load_contenders(module: Path) -> dict[str, Contender]:
    """Returns Shoal and then its peers. `NumPy` is the newer OpenBLAS in NumPy's wheel."""
    library = ctypes.CDLL(str(module))
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))

    # Debian's BLIS runs plain C on processors newer than itself, so name its kernels by number.
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx2" in flags:
        os.environ.setdefault("BLIS_ARCH_TYPE", "0" if "avx512vl" in flags else "3")

    def blas(folder: str) -> Contender:
        sgemm = ctypes.CDLL(str(system / folder / "libblas.so.3")).cblas_sgemm
        return native(partial(library.runBlas, sgemm))

    return {
        "Shoal": native(library.runShoal),
        "libxsmm": native(library.runXsmm),
        "BLIS": blas("blis-serial"),
        "OpenBLAS": blas("openblas-serial"),
        "NumPy": np.matmul,
    }


def check(contenders: dict[str, Contender], a: Matrices, b: Matrices, c: Matrices) -> None:
    expected = a.astype(np.float64) @ b.astype(np.float64)
    for name, run in contenders.items():
        c.fill(np.nan)
        run(a, b, c)
        error = np.abs(c - expected).max()
        if not error < 1e-4:
            sys.exit(f"error: {name} is off by {error} on {a.shape} @ {b.shape}")


def measure(contenders: dict[str, Contender], a: Matrices, b: Matrices, c: Matrices) -> list[float]:
    """Returns each contender's GFLOP/s."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    order = random.Random(0)
    for _ in range(ROUNDS):
        for name in order.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            contenders[name](a, b, c)
            seconds[name].append(time.perf_counter() - start)
    return [2e-9 * c.size * a.shape[2] / statistics.median(s) for s in seconds.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build",
        type=Path,
        default=Path(__file__).parents[2] / "build",
        help="a build folder configured with -DSHOAL_BUILD_BENCHMARKS=ON",
    )
    try:
        contenders = load_contenders(parser.parse_args().build / "lib/libshoal-bench-matmul.so")
    except OSError as error:
        sys.exit(f"error: {error}; `tools/dev bench` builds this benchmark and installs its peers")

    names = "".join(f"{name:>10}" for name in contenders)
    print(f"{'GFLOP/s':<21}{'m x n x k':>18}{names}  Shoal / fastest peer")
    for layer in LAYERS:
        for name, a, b, c in products(layer):
            check(contenders, a, b, c)
            rates = measure(contenders, a, b, c)
            shape = f"{c.shape[1]} x {c.shape[2]} x {a.shape[2]}"
            cells = "".join(f"{rate:10.1f}" for rate in rates)
            print(f"{layer.name:<18}{name:<3}{shape:>18}{cells}{rates[0] / max(rates[1:]):9.2f}x")


if __name__ == "__main__":
    main()
