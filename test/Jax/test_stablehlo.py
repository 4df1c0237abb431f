"""`shoal.from_stablehlo` and `shoal-import`, on modules that are written by hand."""

import os
import subprocess
import sys
from functools import reduce
from pathlib import Path

import jax
import numpy as np
import pytest
import shoal
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

from .peer import mesh_of

T = "tensor<4x4xi32>"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"
X = np.random.default_rng(0).integers(-99, 99, (8, 4, 4), np.int32)
GRID = {"replicas": 4, "partitions": 2}
# Lists of ids on that grid, and the (replica, partition) groups that they stand for. These are the
# examples in the section "Parallel execution" of the StableHLO specification.
CROSS_REPLICA = [[(0, 0), (1, 0)], [(0, 1), (1, 1)], [(2, 0), (3, 0)], [(2, 1), (3, 1)]]
CROSS_PARTITION = [[(0, 0), (0, 1)], [(1, 0), (1, 1)], [(2, 0), (2, 1)], [(3, 0), (3, 1)]]
CROSS_BOTH = [[(0, 0), (1, 0), (0, 1), (1, 1)], [(2, 0), (3, 0), (2, 1), (3, 1)]]
FLATTENED = [[(0, 0), (0, 1), (1, 0), (1, 1)], [(2, 0), (2, 1), (3, 0), (3, 1)]]


def ids(lists, *more, name="replica_groups"):
    spelled = f"{name} = dense<{lists or ''}> : tensor<{len(lists)}x{len((lists or [[]])[0])}xi64>"
    return ", ".join([spelled, *more])


def flat(groups):
    return [[2 * replica + partition for replica, partition in group] for group in groups]


def reducer(name, kind="tensor<i32>"):
    return f"""({{ ^bb0(%a: {kind}, %b: {kind}):
        %c = stablehlo.{name} %a, %b : {kind}
        stablehlo.return %c : {kind} }})"""


def module(*ops, kind=T):
    """Each op is a name, a region, attributes and a result's type, and takes the one argument."""
    body = "".join(
        f'  %r{n} = "stablehlo.{name}"(%x) {region} {{{attributes}}} : ({kind}) -> {result}\n'
        for n, (name, region, attributes, result) in enumerate(ops)
    )
    names, types = ", ".join(f"%r{n}" for n in range(len(ops))), ", ".join(op[3] for op in ops)
    return f"func.func @main(%x: {kind}) -> ({types}) {{\n{body}  return {names} : {types}\n}}"


def by_group(groups, function, x=X):
    """`function` gets the members' operands and a rank."""
    made = {n: function(list(x[group]), rank) for group in groups for rank, n in enumerate(group)}
    return np.stack([made[n] for n in range(len(x))])


@pytest.mark.parametrize(
    ("attributes", "groups"),
    [
        (ids([[0, 1], [2, 3]]), CROSS_REPLICA),
        (ids([[0, 1], [2, 3]], CHANNEL), CROSS_BOTH),
        (ids([[0, 1, 2, 3], [4, 5, 6, 7]], CHANNEL, "use_global_device_ids"), FLATTENED),
        (ids([[3, 1, 0, 2]]), [[(3, p), (1, p), (0, p), (2, p)] for p in (0, 1)]),
    ],
    ids=["replicas", "replicas and partitions", "flattened", "in the listed order"],
)
def test_reductions_and_gathers(attributes, groups):
    groups, k = flat(groups), len(groups[0])
    scatter = f"{attributes}, scatter_dimension = 1", f"tensor<4x{4 // k}xi32>"
    text = module(
        ("all_gather", "", f"{attributes}, all_gather_dim = 1", f"tensor<4x{4 * k}xi32>"),
        *(("all_reduce", reducer(name), attributes, T) for name in ("maximum", "subtract")),
        *(("reduce_scatter", reducer(name), *scatter) for name in ("add", "xor")),
    )
    expected = [
        lambda x, _: np.concatenate(x, 1),
        lambda x, _: reduce(np.maximum, x),
        lambda x, _: reduce(np.subtract, x),
        lambda x, rank: np.split(sum(x), k, 1)[rank],
        lambda x, rank: np.split(reduce(np.bitwise_xor, x), k, 1)[rank],
    ]
    for found, function in zip(shoal.from_stablehlo(text, **GRID)(X), expected, strict=True):
        assert_array_equal(found, by_group(groups, function))


@pytest.mark.parametrize(
    ("lists", "channel", "groups"),
    [([[0, 1], [2, 3]], [], CROSS_REPLICA), ([[0, 1]], [CHANNEL], CROSS_PARTITION)],
    ids=["replicas", "partitions"],
)
def test_ops_that_move_data(lists, channel, groups):
    dims = "split_dimension = 1, concat_dimension = 0, split_count = 2"
    text = module(
        ("all_to_all", "", ids(lists, *channel, dims), "tensor<8x2xi32>"),
        ("collective_broadcast", "", ids([x[::-1] for x in lists], *channel), T),
        ("collective_permute", "", ids(lists, *channel, name="source_target_pairs"), T),
    )
    expected = [
        lambda x, rank: np.concatenate([np.split(y, 2, 1)[rank] for y in x]),
        lambda x, _: x[1],
        lambda x, rank: x[0] * rank,
    ]
    for found, function in zip(shoal.from_stablehlo(text, **GRID)(X), expected, strict=True):
        assert_array_equal(found, by_group(flat(groups), function))


def test_ragged_partial_and_empty_groups():
    ragged = [[3, 0, 4], [2, -1, -1], [1, 5, -1]]
    text = module(
        ("all_reduce", reducer("add"), ids(ragged), T),
        ("all_reduce", reducer("subtract"), ids(ragged), T),
        ("all_reduce", reducer("add"), ids([]), T),
        ("collective_broadcast", "", ids([[4, 1]]), T),
        ("collective_permute", "", ids([[0, 5], [5, 2], [3, 3]], name="source_target_pairs"), T),
    )
    x, groups, zero = X[:6], [[3, 0, 4], [2], [1, 5]], 0 * X[0]
    sums, differences, total, copies, moved = shoal.from_stablehlo(text, replicas=6)(x)
    assert_array_equal(sums, by_group(groups, lambda x, _: sum(x), x))
    assert_array_equal(differences, by_group(groups, lambda x, _: reduce(np.subtract, x), x))
    assert_array_equal(total, [x.sum(0)] * 6)
    assert_array_equal(copies, [zero, x[4], zero, zero, x[4], zero])
    assert_array_equal(moved, [zero, zero, x[5], x[3], zero, x[0]])


def test_the_element_type_decides_the_kind():
    def run(x, element, name, wide=None):
        op = "all_reduce", reducer(name, f"tensor<{wide or element}>"), ids([[0, 1]])
        text = module((*op, f"tensor<2x{wide or element}>"), kind=f"tensor<2x{element}>")
        return np.asarray(shoal.from_stablehlo(text, replicas=2)(x))[0].tolist()

    assert run(np.array([[200, 1], [3, 2]], np.uint8), "ui8", "maximum") == [200, 2]
    assert run(np.array([[100, -1], [100, 2]], np.int8), "i8", "add", "i32") == [200, 1]
    assert run(np.array([[True, False], [True, False]]), "i1", "add") == [True, False]
    assert run(np.array([[1j, 2], [1j, 3]], np.complex64), "complex<f32>", "multiply") == [-1, 6]


def test_several_operands_ids_tuples_and_calls():
    pair = "tuple<tensor<ui32>, tensor<ui32>>"
    text = f"""
    module attributes {{mhlo.num_replicas = 3 : i32, mhlo.num_partitions = 2 : i32}} {{
      func.func private @ids() -> {pair} {{
        %r = stablehlo.replica_id : tensor<ui32>
        %p = stablehlo.partition_id : tensor<ui32>
        %both = stablehlo.tuple %r, %p : {pair}
        return %both : {pair}
      }}
      func.func @step(%x: {T}, %y: tensor<i32>)
          -> ({T}, tensor<i32>, tensor<12x4xi32>, tensor<ui32>, {pair}) {{
        %s:2 = "stablehlo.all_reduce"(%x, %y) {reducer("add")} {{{ids([[0, 1, 2]])}}}
            : ({T}, tensor<i32>) -> ({T}, tensor<i32>)
        %g:2 = "stablehlo.all_gather"(%s#0, %x) {{{ids([[0, 1, 2]])}, all_gather_dim = 0}}
            : ({T}, {T}) -> (tensor<12x4xi32>, tensor<12x4xi32>)
        %ids = call @ids() : () -> {pair}
        %p = stablehlo.get_tuple_element %ids[1] : ({pair}) -> tensor<ui32>
        return %s#0, %s#1, %g#1, %p, %ids
            : {T}, tensor<i32>, tensor<12x4xi32>, tensor<ui32>, {pair}
      }}
    }}"""
    x, groups = X[:6], [[0, 2, 4], [1, 3, 5]]
    sums, totals, joined, *found = shoal.from_stablehlo(text, entry="step")(x, x[:, 0, 0])
    assert_array_equal(sums, by_group(groups, lambda x, _: sum(x), x))
    assert_array_equal(totals, np.asarray(sums)[:, 0, 0])
    assert_array_equal(joined, by_group(groups, lambda x, _: np.concatenate(x), x))
    assert_array_equal(found, [[0, 1] * 3, [0, 0, 1, 1, 2, 2], [0, 1] * 3])
    assert found[0].dtype == np.uint32


def test_a_case_out_of_range_takes_the_last_branch():
    branches = ", ".join(
        f"{{ %c = stablehlo.constant dense<{n}> : tensor<i32>\nstablehlo.return %c : tensor<i32> }}"
        for n in (10, 11, 12)
    )
    text = module(("case", f"({branches})", "", "tensor<i32>"), kind="tensor<i32>")
    assert_array_equal(
        shoal.from_stablehlo(text, replicas=5)([-1, 0, 1, 2, 3]), [12, 10, 11, 12, 12]
    )


def test_annotations_make_an_argument_shared_state():
    text = f"""func.func @main(%w: {T}, %x: {T}) -> ({T}, {T}) {{
      %sum = "stablehlo.all_reduce"(%x) {reducer("add")} {{{ids([])}}} : ({T}) -> {T}
      %next = stablehlo.add %w, %sum : {T}
      return %x, %next : {T}, {T}
    }}"""
    annotations = {"inputs": [shoal.state(shoal.shared()), None], "outputs": shoal.split(1)}
    step = shoal.from_stablehlo(text, replicas=8, **annotations)
    joined, w = step(step(X[0], X)[1], X)
    assert_array_equal(w, X[0] + 2 * X.sum(0))
    assert_array_equal(joined, np.concatenate(X, 1))
    with pytest.raises(shoal.Error, match="shared"):
        shoal.from_stablehlo(text.replace("%w, %sum", "%w, %x"), replicas=8, **annotations)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(encoding):
    program = shoal.from_stablehlo(SUM.replace("\n", "\r\n").encode(encoding), replicas=2)
    assert_array_equal(program(X[:2]), [X[0] + X[1]] * 2)


TABLE = np.arange(600, dtype=np.float32)


@pytest.fixture(scope="module")
def exported():
    mesh = mesh_of(i=4)
    add = jax.shard_map(
        lambda x: jax.lax.psum(x, "i") * TABLE, mesh=mesh, in_specs=P("i"), out_specs=P()
    )
    return jax.export.export(jax.jit(add))(np.ones((4, 600), np.float32))


@pytest.mark.parametrize("options", [{}, {"replicas": 4}, {"partitions": 4}])
def test_portable_bytecode_of_a_shard_map_takes_whole_arrays(exported, options):
    program = shoal.from_stablehlo(exported.mlir_module_serialized, **options)
    assert_array_equal(program(np.ones((4, 600), np.float32)), [4 * TABLE])


def run_command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "shoal.importers.stablehlo.command", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(Path(shoal.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_command_writes_a_program_for_the_tools(exported, tools, tmp_path):
    source, output = tmp_path / "in.mlirbc", tmp_path / "out.mlir"
    source.write_bytes(exported.mlir_module_serialized)
    assert run_command(source, "-o", output).returncode == 0
    assert_array_equal(tools.run(output, [np.ones((4, 600), np.float32)]).outputs[0], [4 * TABLE])

    written = output.read_text()
    done = run_command(source, "-o", output, "--replicas", 3)
    assert (done.returncode, output.read_text()) == (1, written)
    assert "expected 4 replicas, one for each device of the mesh, but got 3" in done.stderr


def test_all_that_is_unsupported_is_listed_with_its_line(tmp_path):
    path = tmp_path / "bad.mlir"
    path.write_text("""func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %a = stablehlo.cholesky %x : tensor<2x2xf32>
      %b = stablehlo.custom_call @mine(%a) : (tensor<2x2xf32>) -> tensor<2x2xf32>
      %c = stablehlo.convert %b : (tensor<2x2xf32>) -> tensor<2x2xi4>
      %d = stablehlo.abs %b : (tensor<2x2xf32>) -> tensor<?x2xf32>
      %e = arith.negf %b : tensor<2x2xf32>
      return %b : tensor<2x2xf32>
    }""")
    with pytest.raises(shoal.Error) as error:
        shoal.from_stablehlo(path)
    assert str(error.value).splitlines()[1:] == [
        f"  {path}:2: stablehlo.cholesky",
        f"  {path}:3: the custom call @mine",
        f"  {path}:4: the type tensor<2x2xi4>",
        f"  {path}:5: the dynamic shape tensor<?x2xf32>",
        f"  {path}:6: arith.negf",
    ]


SUM = module(("all_reduce", reducer("add"), ids([[0, 1]]), T))
GATHER = module(("all_gather", "", ids([[0, 1]], CHANNEL, "all_gather_dim = 0"), "tensor<8x4xi32>"))


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        (SUM, {"replicas": 3}, r"<string>:2: .* each replica id from 0 to 2, but got \[\[0, 1\]\]"),
        (SUM, {"replicas": 0}, "expected replicas to be at least 1"),
        (SUM, {"replicas": 2**40}, "expected at most 65536 processes"),
        (SUM, {"entry": "step"}, r"expected a function @step, but the module has \['main'\]"),
        (GATHER, {"replicas": 2, "partitions": 2}, r":2: .* the shape \(16, 4\)"),
        (f"module attributes {{mhlo.num_replicas = 2}} {{{SUM}}}", {"replicas": 4}, "replicas=2"),
        (SUM.replace("%a, %b :", "%a, %q :"), {}, "<string>:3: use of undeclared SSA value"),
        ("func.func @main() { call @main() : () -> ()\n return }", {}, "@main calls itself"),
        ("", {}, "expected a function @main"),
        (b"ML\xefR\rStableHLO_v1.15.0\x00\x01", {}, "<string>: "),
        (b"\xff\xfe\x00", {}, "<string>"),
    ],
)
def test_bad_modules(code, options, message):
    with pytest.raises((shoal.Error, ValueError), match=message):
        shoal.from_stablehlo(code, **options)
