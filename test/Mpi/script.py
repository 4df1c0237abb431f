"""What `test_python.py` runs in each of three processes. The argument names a function."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal
from Tools.packed import assert_same, packed, stepped, values

X = np.arange(12, dtype=np.float32).reshape(3, 4)
total = shoal.jit(shoal.all_reduce, replicas=3, backend="mpi", outputs=shoal.shared())


def arrays():
    rank = shoal.process_index()
    assert shoal.process_count() == 3
    assert_array_equal(total(X), X.sum(0))

    own = shoal.from_local(X[rank])
    assert shoal.memory_used() == X[rank].nbytes
    doubled = shoal.jit(lambda x: 2 * x)(own)
    assert_array_equal(doubled.piece(rank), 2 * X[rank])
    assert_array_equal(doubled, 2 * X)
    with pytest.raises(shoal.Error, match="expected this process's own replica"):
        doubled.piece((rank + 1) % 3)

    # One process can read what all share, without the others.
    shared = total(own)
    if rank == 1:
        assert_array_equal(shared, X.sum(0))

    whole, layout = np.arange(7.0), shoal.split(0, size=7)
    assert_array_equal(shoal.from_local(whole[3 * rank : 3 * rank + 3], layout), whole)
    with pytest.raises(ValueError, match="expected a part of the shape"):
        shoal.from_local(whole[:0], layout)

    tiled = shoal.array(X, replicas=3, backend="mpi")
    assert_array_equal(tiled @ tiled.T, X @ X.T)
    checkpoints()
    from_c(rank)
    page = Path(__file__).parents[2] / "docs/guide/hosts.md"
    exec(re.search(r"```py\n(.*?)```", page.read_text(), re.DOTALL)[1], {})


def from_c(rank):
    """The C library is a second copy of the runtime, which finds MPI started."""
    c = ctypes.CDLL("./libshoal.so")
    c.shoalOpen.restype = ctypes.c_void_p
    program = ctypes.c_void_p(c.shoalOpen(b"program.shoal"))
    raw = np.zeros(1024 + 64, np.float32)
    state = raw[-raw.ctypes.data % 256 // 4 :][:1024]
    state[:] = 2 * rank
    assert c.shoalRun(program, (ctypes.c_void_p * 1)(state.ctypes.data), ctypes.c_int64(1)) == 0
    c.shoalClose(program)
    assert_array_equal(state, 2 * rank - 1)


def checkpoints():
    start = values(np.random.default_rng(0))
    sharded, whole = (shoal.compile(packed(3, shards), backend="mpi") for shards in (3, 1))
    names = [argument.name for argument in sharded.arguments]

    def step(program, state):
        _, *tensors = program(*(state.get(name, 1.0) for name in names))
        return dict(zip(start, tensors, strict=True))

    state = step(sharded, start)
    shoal.save("state.safetensors", state)
    assert_same(shoal.load("state.safetensors"), stepped(start, [1]))
    assert_same(step(whole, state), stepped(start, [1, 1]))
    assert_same(step(sharded, shoal.load("state.safetensors", sharded)), stepped(start, [1, 1]))


def beside_mpi4py():
    from mpi4py import MPI

    # Shoal's messages must not be taken for this one.
    received = np.zeros(1)
    request = MPI.COMM_WORLD.Irecv(received, MPI.ANY_SOURCE, MPI.ANY_TAG)
    rank = MPI.COMM_WORLD.rank
    assert_array_equal(total(shoal.from_local(X[rank])), X.sum(0))
    MPI.COMM_WORLD.Send(np.float64([rank]), (rank + 1) % 3)
    request.Wait()
    assert received == (shoal.process_index() - 1) % 3


def before_mpi4py():
    assert_array_equal(total(X), X.sum(0))
    beside_mpi4py()


def raises():
    total(X)
    if shoal.process_index() == 1:
        raise KeyError("only here")
    total(X)


def raises_beside_mpi4py():
    beside_mpi4py()
    raises()


def disagrees():
    with pytest.raises(shoal.Error, match=r"process 2 runs the program \w+ for 1 step, while"):
        total(X if shoal.process_index() < 2 else X[:, :2])
    with pytest.raises(shoal.Error, match="can no longer work together"):
        total(X)
    Path(f"done{shoal.process_index()}").touch()
    sys.exit(1)


def on_gpus():
    rank = shoal.process_index("nccl")
    own = shoal.from_local(X[rank], backend="nccl")
    assert own.places[rank] == rank
    summed = shoal.jit(shoal.all_reduce)
    for _ in range(2):
        assert_array_equal(summed(own), [X.sum(0)] * 3)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
