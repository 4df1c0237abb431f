"""`libshoal.so` as a C program sees it, and C functions as a program sees them."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p

import numpy as np
import pytest


class TensorType(ctypes.Structure):
    _fields_ = (("element", c_char_p), ("rank", c_int64), ("shape", POINTER(c_int64)))


class Tensor(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", TensorType), ("buffer", c_int64), ("offset", c_int64))


class Invocation(ctypes.Structure):
    _fields_ = (
        ("inputs", c_int64),
        ("outputs", c_int64),
        ("buffers", POINTER(c_void_p)),
        ("types", POINTER(TensorType)),
        ("replica", c_int64),
        ("stream", c_void_p),
    )


External = CFUNCTYPE(c_int, POINTER(Invocation))

# The function gets a column, which has gaps until it is packed, in each iteration of a loop.
PROGRAM = """module attributes {shoal.replicas = 2} {
  func.func private @pair(tensor<3xi32>) -> (tensor<3xi32>, tensor<i32>)
      attributes {shoal.symbol = "mine"}
  func.func @main(%x: tensor<3x2xi32> {shoal.name = "x"}) -> tensor<3xi32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %zero = arith.constant dense<0> : tensor<3xi32>
    %total = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %zero) -> tensor<3xi32> {
      %column = tensor.extract_slice %x[0, %i] [3, 1] [1, 1] : tensor<3x2xi32> to tensor<3xi32>
      %reversed, %unused = func.call @pair(%column)
          : (tensor<3xi32>) -> (tensor<3xi32>, tensor<i32>)
      %next = arith.addi %sum, %reversed : tensor<3xi32>
      scf.yield %next : tensor<3xi32>
    }
    %all = shoal.all_reduce add %total : tensor<3xi32>
    return %all : tensor<3xi32>
  }
}"""


@pytest.fixture
def c(build_dir):
    library = ctypes.CDLL(str(build_dir / "lib/libshoal.so"))
    library.shoalLastError.restype = c_char_p
    library.shoalOpen.restype = c_void_p
    library.shoalArgument.restype = library.shoalResult.restype = POINTER(Tensor)
    return library


@pytest.fixture
def program(c, tools):
    opened = c_void_p(c.shoalOpen(bytes(tools.compile(PROGRAM))))
    yield opened
    c.shoalClose(opened)


@pytest.fixture
def memory():
    """Four aligned rows: each replica's argument and result."""
    raw = np.zeros(5 * 64, np.int32)
    return raw[-raw.ctypes.data % 256 // 4 :][: 4 * 64].reshape(4, 64)


def run(c, program, rows):
    return c.shoalRun(program, (c_void_p * 4)(*[row.ctypes.data for row in rows]), c_int64(1))


def test_a_program_describes_itself(c, program):
    counts = (c.shoalReplicas, c.shoalArgumentCount, c.shoalResultCount, c.shoalBufferCount)
    assert [count(program) for count in counts] == [2, 1, 1, 2]
    x = c.shoalArgument(program, c_int64(0)).contents
    assert (x.name, x.type.element, x.type.shape[: x.type.rank]) == (b"x", b"i32", [3, 2])
    assert c.shoalBufferBytes(program, c_int64(x.buffer)) == 24
    assert not c.shoalResult(program, c_int64(1))
    assert b"one of 1 results, but got 1" in c.shoalLastError()


def test_a_bound_function_runs_on_the_callers_buffers(c, program, memory):
    seen, status = [], [7]

    @External
    def mine(pointer):
        call = pointer.contents
        ranks = [call.types[i].rank for i in range(3)]
        seen.append((call.replica, call.inputs, call.outputs, ranks, call.stream))
        column, output = (ctypes.cast(call.buffers[i], POINTER(ctypes.c_int32)) for i in (0, 1))
        for i in range(3):
            output[i] = column[2 - i]
        return status[0]

    x = np.arange(12, dtype=np.int32).reshape(2, 3, 2) ** 2
    memory[::2, :6] = x.reshape(2, 6)
    assert c.shoalBind(program, b"mine", mine) == 0
    assert run(c, program, memory) == -1
    assert b"program.mlir:11:28: expected 'mine' to return 0" in c.shoalLastError()

    seen.clear()
    status[0] = 0
    assert run(c, program, memory) == 0
    assert memory[1::2, :3].tolist() == [x.sum((0, 2))[::-1].tolist()] * 2
    assert sorted(seen) == [(replica, 1, 2, [1, 1, 0], None) for replica in (0, 0, 1, 1)]
    assert c.shoalSetOption(program, b"timeout", b"5") == -1
    assert b"before the program is prepared" in c.shoalLastError()


def test_misuse_is_refused(c, program, memory):
    for status, message in [
        (lambda: run(c, program, [*memory[:3], memory[3][1:]]), b"replica 1 to be aligned to 256"),
        (lambda: run(c, program, [*memory[:3], memory[0]]), b"to overlap no other"),
        (lambda: run(c, program, memory), b"expected a C function 'mine'"),
        (lambda: run(c, None, memory), b"expected a program, but got null"),
        (lambda: c.shoalSetOption(program, b"timeout", b"soon"), b"soon"),
        (lambda: c.shoalSetOption(program, b"output", b"x"), b"threads, devices or library"),
    ]:
        assert status() == -1
        assert message in c.shoalLastError()
    assert c.shoalOpen(b"absent.shoal") is None
    assert b"absent.shoal" in c.shoalLastError()


def test_a_name_never_binds_to_the_c_library(tools, build_dir):
    text = PROGRAM.replace('"mine"', '"exit"')
    library = build_dir / "lib/libexample-scale.so"
    assert "expected a C function 'exit'" in tools.error(text, ["random"], "--library", library)
    assert "cannot load the library" in tools.error(text, ["random"], "--library", "absent.so")
