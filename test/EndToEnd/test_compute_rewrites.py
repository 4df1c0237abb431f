"""Programs whose results some of upstream's canonicalization patterns would change."""

import numpy as np
import pytest

from .checked_program import CheckedProgram

X = np.arange(1, 17, dtype=np.float32).reshape(4, 4)


def test_a_kernel_that_copies_part_of_a_tensor(tools):
    program = CheckedProgram()
    x, y = program.input(X), program.input(-X)
    for indices, copied in [("i, i", np.eye(4, dtype=bool)), ("i, 0", np.arange(4) == 0)]:
        part = f"affine_map<(i) -> ({indices})>"
        program.expect(
            np.where(copied, X, -X),
            f"""linalg.generic {{indexing_maps = [{part}, {part}], iterator_types = ["parallel"]}}
                ins({x} : $T) outs({y} : $T) {{ ^bb0(%a: f32, %b: f32): linalg.yield %a : f32 }}
                -> $T""",
        )
    program.check(tools)


def test_narrowing_casts_narrow(tools):
    program = CheckedProgram()
    n = program.index(456)
    for cast, expected in [("index_cast", 456 - 512), ("index_castui", 456 - 256)]:
        program.lines += [
            f"%{cast}_byte = arith.{cast} {n} : index to i8",
            f"%{cast}_back = arith.{cast} %{cast}_byte : i8 to index",
            f"%{cast} = arith.index_cast %{cast}_back : index to i64",
        ]
        program.expect(np.int64(expected), f"tensor.from_elements %{cast} : $T")
    program.check(tools)


def test_copies_and_inserts_beside_a_fill(tools):
    program = CheckedProgram()
    x, corner, byte = program.input(X), program.input(X[:1, :1]), program.input(-X.astype(np.int8))
    program.lines.append("%seven = arith.constant 7.0 : f32")
    sevens = np.full_like(X, 7)
    filled = program.let(sevens, f"linalg.fill ins(%seven : f32) outs({x} : $T) -> $T")
    program.named("copy", sevens.astype(np.float16), filled)
    program.named("copy {cast = #linalg.type_fn<cast_unsigned>}", 256 - X, byte, out=filled)

    padded = program.let(
        sevens[:2, :2],
        f"""tensor.pad {corner} low[1, 1] high[0, 0] {{ ^bb0(%i: index, %j: index):
            tensor.yield %seven : f32 }} : {corner.type} to $T""",
    )
    expected = sevens.copy()
    expected[2, 2] = X[0, 0]
    program.expect(
        expected,
        f"tensor.insert_slice {padded} into {filled}[0, 0] [2, 2] [2, 2] : {padded.type} into $T",
    )
    program.check(tools)


def test_a_while_that_passes_on_one_branch_result_twice(tools):
    text = """func.func @main(%start: index) -> (index, index) {
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %last:2 = scf.while (%i = %start) : (index) -> (index, index) {
        %go = arith.cmpi slt, %i, %c4 : index
        %v = scf.if %go -> index {
          %next = arith.addi %i, %c1 : index
          scf.yield %next : index
        } else {
          scf.yield %i : index
        }
        scf.condition(%go) %v, %v : index, index
      } do {
      ^bb0(%a: index, %b: index):
        %sum = arith.addi %a, %b : index
        scf.yield %sum : index
      }
      return %last#0, %last#1 : index, index
    }"""
    # 0, then 1 + 1, then 3 + 3.
    outputs = tools.run(text, ["[0]"], "--replicas=1", results=2).outputs
    assert [output.item() for output in outputs] == [6, 6]


LOOPS = [
    ("", "i8", -100, 100, 1),
    ("", "i8", 0, 127, 2),
    ("", "i8", 100, -100, 3),
    ("unsigned", "i8", 3, 255, 100),
    ("", "i32", -2 * 10**9, 2 * 10**9, 10**8),
    ("", "i32", 0, 2 * 10**9, 15 * 10**8),
    ("", "index", 1, 10, 2**63 - 1),
]


@pytest.mark.parametrize("known", [True, False])
def test_a_counter_never_wraps(tools, known):
    program = CheckedProgram()
    program.lines.append("%none = arith.constant 0 : i64\n%one = arith.constant 1 : i64")
    for n, (sign, element, *bounds) in enumerate(LOOPS):
        for name, value in zip(("begin", "end", "step"), bounds, strict=True):
            if known:
                definition = f"arith.constant {value} : {element}"
            elif element == "index":
                definition = f"arith.maxsi {(index := program.index(value))}, {index} : index"
            else:
                definition = f"arith.index_cast {program.index(value)} : index to {element}"
            program.lines.append(f"%{name}{n} = {definition}")
        widen = "index_cast" if element == "index" else "extui" if sign else "extsi"
        program.lines.append(f"""%loop{n}:2 = scf.for {sign} %i = %begin{n} to %end{n} step %step{n}
            iter_args(%trip_count = %none, %sum = %none) -> (i64, i64) : {element} {{
          %wide = arith.{widen} %i : {element} to i64
          %more = arith.addi %trip_count, %one : i64
          %total = arith.addi %sum, %wide : i64
          scf.yield %more, %total : i64, i64
        }}""")
        expected = np.array([len(range(*bounds)), sum(range(*bounds))])
        program.expect(expected, f"tensor.from_elements %loop{n}#0, %loop{n}#1 : $T")
    program.check(tools, "--timeout", 20)


def test_members_that_reach_different_ops_are_stopped(tools):
    text = """func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
      %rank = shoal.rank
      %odd = arith.index_cast %rank : index to i1
      %untrue = shoal.assume_shared %odd : i1
      %sum = scf.if %untrue -> tensor<f32> {
        %a = shoal.all_reduce add %x : tensor<f32>
        scf.yield %a : tensor<f32>
      } else {
        %b = shoal.all_reduce add %y : tensor<f32>
        scf.yield %b : tensor<f32>
      }
      return %sum : tensor<f32>
    }"""
    message = tools.error(text, ["random", "random"], "--replicas=2")
    assert "program.mlir:6:14" in message
    assert "program.mlir:9:14" in message
