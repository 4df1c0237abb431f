"""A host of the C library that uses MPI itself. The argument names a function."""

import ctypes
import mmap
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
c = ctypes.CDLL("./libshoal.so")
c.shoalOpen.restype = ctypes.c_void_p
c.shoalLastError.restype = ctypes.c_char_p
program = ctypes.c_void_p(c.shoalOpen(b"program.shoal"))


def allocate(number):
    return np.frombuffer(mmap.mmap(-1, c.shoalBufferBytes(program, ctypes.c_int64(number))), "i4")


def run(buffers, steps=1):
    addresses = (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
    return c.shoalRun(program, addresses, ctypes.c_int64(steps))


def differs():
    w, result = allocate(0), allocate(1)
    assert run([w, result]) == 0
    w[-1] = WORLD.rank
    assert run([w, result]) == -1
    assert b"argument 'w'" in c.shoalLastError()
    assert b"shared" in c.shoalLastError()


def sharded():
    """The first tensor spans both shards, and the second lies in one."""
    a, x, b, _ = buffers = [allocate(n).view(np.float32) for n in range(4)]
    a[:], x[:], b[:] = range(7), 3, range(2)
    for _ in range(2):
        assert run(buffers) == 0
    np.savez(f"state{WORLD.rank}", a=a, b=b)


def frees():
    """Process 1 is stopped amid its messages, and goes on when process 0 has given up."""
    other = WORLD.allgather(os.getpid())[1]
    c.shoalSetOption(program, b"timeout", b"600" if WORLD.rank else b"2")
    buffers = [allocate(0), allocate(1)]
    buffers[0][:] = WORLD.rank + 1
    assert run(buffers) == 0
    assert (buffers[1].reshape(2, -1) == [[1], [2]]).all()
    if WORLD.rank == 0:
        threading.Timer(0.3, os.kill, (other, signal.SIGSTOP)).start()
    assert run(buffers, 10**15) == -1
    c.shoalClose(program)
    for buffer in buffers:
        # Any use of it is now a segmentation fault.
        address, size = ctypes.c_void_p(buffer.ctypes.data), ctypes.c_size_t(buffer.nbytes)
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
    os.kill(other, signal.SIGCONT)
    for _ in range(100):
        assert WORLD.allreduce(1) == 2


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    Path(f"done{WORLD.rank}").touch()
    WORLD.Barrier()
    sys.exit(1)
