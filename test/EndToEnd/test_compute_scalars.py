"""Scalars that come from tensors, and that kernels, loops and branches go on to use."""

import numpy as np
import pytest

from .checked_program import BF16, CheckedProgram

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.fixture
def program():
    return CheckedProgram()


def test_arithmetic_between_kernels(tools, program):
    x = program.input(np.arange(1, 10, dtype=np.float32))
    at = program.index(3)
    program.lines.append(f"""
      %one = arith.constant 1.0 : f32
      %e = tensor.extract {x}[{at}] : {x.type}
      %r = arith.divf %one, %e : f32
      %n = arith.fptosi %e : f32 to i8
      %odd = arith.trunci %n : i8 to i3
      %wide = arith.sitofp %odd : i3 to f32""")
    rate = program.let(np.full(9, 0.25, np.float32), "tensor.splat %r : $T")
    program.expect(x.array / 4, f"arith.mulf {x}, {rate} : $T")
    program.expect(np.float32([0.25, -4, 1]), "tensor.from_elements %r, %wide, %one : $T")
    changed = np.where(np.arange(9) == 3, np.float32(0.25), x.array)
    program.expect(changed, f"tensor.insert %r into {x}[{at}] : $T")
    program.check(tools)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64, np.float16, BF16, np.complex64])
def test_lookup_in_a_constant_is_passed_to_a_kernel(tools, program, dtype):
    table = np.array([0, 1, 0], dtype)
    texts = {"b": "false, true, false", "i": "0, 1, 0", "c": "(0.0,0.0), (1.0,0.0), (0.0,0.0)"}
    text = texts.get(table.dtype.kind, "0.0, 1.0, 0.0")
    table = program.expect(table, f"arith.constant dense<[{text}]> : $T")
    program.lines.append("""
      %one = arith.constant 1 : index
      %zero = arith.constant 0 : index
      %three = arith.constant 3 : index""")
    empty = program.empty(table.array)
    program.expect(
        table.array,
        f"""scf.for %i = %zero to %three step %one iter_args(%t = {empty}) -> $T {{
          %e = tensor.extract {table}[%i] : $T
          %u = tensor.insert %e into %t[%i] : $T
          scf.yield %u : $T
        }}""",
    )
    program.check(tools)


def test_loops_and_branches_carry_them(tools, program):
    x = program.input(np.int32([3, 1, 4, 1, 5]))
    trip_count = program.index(4)
    program.lines.append(f"""
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %nil = arith.constant 0 : i32
      %limit = arith.constant 100 : i32
      %loop:3 = scf.for %i = %zero to {trip_count} step %one
          iter_args(%t = {x}, %a = %nil, %b = %limit) -> ({x.type}, i32, i32) {{
        %e = tensor.extract %t[%i] : {x.type}
        %sum = arith.addi %b, %e : i32
        %all = tensor.splat %a : {x.type}
        %u = arith.addi %t, %all : {x.type}
        scf.yield %u, %sum, %a : {x.type}, i32, i32
      }}
      %first = tensor.extract {x}[%zero] : {x.type}
      %grown:2 = scf.while (%n = %first, %t = {x}) : (i32, {x.type}) -> (i32, {x.type}) {{
        %small = arith.cmpi slt, %n, %limit : i32
        scf.condition(%small) %n, %t : i32, {x.type}
      }} do {{
      ^bb0(%n: i32, %t: {x.type}):
        %square = arith.muli %n, %n : i32
        %u = arith.addi %t, %t : {x.type}
        scf.yield %square, %u : i32, {x.type}
      }}
      %less = arith.cmpi slt, %loop#1, %grown#0 : i32
      %picked = scf.if %less -> i32 {{
        %e = tensor.extract %grown#1[%one] : {x.type}
        scf.yield %e : i32
      }} else {{
        scf.yield %nil : i32
      }}""")
    t, a, b = x.array, 0, 100
    for i in range(4):
        t, a, b = t + np.int32(a), b + t[i], a
    program.expect(t, "tensor.cast %loop#0 : $T to $T")
    scalars = "%loop#1, %loop#2, %grown#0, %picked"
    program.expect(np.int32([a, b, 3**8, 8]), f"tensor.from_elements {scalars} : $T")
    program.check(tools)
