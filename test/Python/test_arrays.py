"""What distributed arrays hold, and what they compute."""

import copy
import gc

import numpy as np
import pytest
import shoal
from shoal._arrays.programs import compile_step

from .numpy_peer import BFLOAT16
from .random_arrays import assert_holds

A = np.arange(1, 65, dtype=np.float32).reshape(8, 8)
UNEVEN = np.arange(1, 16, dtype=np.float64).reshape(3, 5)


@pytest.fixture
def grown():
    """Returns a function that gives the bytes that arrays have taken since the test began."""
    gc.collect()
    before = shoal.memory_used()
    return lambda: shoal.memory_used() - before


@pytest.fixture
def compiled(monkeypatch):
    """The text of each program that the test compiles."""
    texts, real = [], shoal._jit.compile
    compile_step.cache_clear()
    monkeypatch.setattr(shoal._jit, "compile", lambda t, **o: texts.append(t) or real(t, **o))
    return texts


def test_each_replica_holds_its_tile():
    x = shoal.array(A, replicas=2, tile=(4, 8))
    assert (x.shape, x.dtype, x.ndim, x.tile, x.grid) == ((8, 8), np.float32, 2, (4, 8), (2, 1))
    assert (np.shape(x), np.ndim(x), np.size(x), len(x)) == ((8, 8), 2, 64, 8)
    assert repr(x) == "Array(float32[8, 8], tile=(4, 8), replicas=2)"
    assert [(c.replica, c.shape, c.dtype) for c in x.chunks] == [(n, (4, 8), "f4") for n in (0, 1)]
    np.testing.assert_array_equal(x.chunks, [A[:4], A[4:]])
    np.testing.assert_array_equal(x, A, strict=True)


def test_a_grid_is_dealt_out_row_by_row():
    x = shoal.array(A[:4, :6], replicas=6, tile=(2, 2))
    tiles = [A[row : row + 2, column : column + 2] for row in (0, 2) for column in (0, 2, 4)]
    np.testing.assert_array_equal(x.chunks, tiles)


def test_the_last_uneven_tiles_are_short_or_empty():
    x = shoal.array(np.arange(5), replicas=4)
    assert [np.asarray(chunk).tolist() for chunk in x.chunks] == [[0, 1], [2, 3], [4], []]


@pytest.mark.parametrize(("replicas", "tile"), [(2, (4, 8)), (2, (8, 4)), (4, (4, 4))])
def test_even_tiles_take_exactly_the_arrays_bytes_until_it_goes(grown, replicas, tile):
    x = shoal.array(A, replicas=replicas, tile=tile)
    assert x.chunks
    assert grown() == A.nbytes
    del x
    assert grown() == 0


def test_an_expression_keeps_only_its_result(grown):
    x = shoal.array(A, replicas=2)
    y = np.sin(x * x + 1)
    assert grown() == 2 * A.nbytes
    del x, y
    assert grown() == 0


class Exporter:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize(
    ("source", "expected"),
    [(A.T[::-1], A.T[::-1]), (A.astype(">f4"), A), (Exporter(A), A), (Exporter(A.T), A.T)],
    ids=["strided", "byte-swapped", "dlpack", "strided-dlpack"],
)
def test_any_source_gives_its_values(source, expected):
    assert_holds(shoal.array(source, replicas=4, tile=(4, 4)), expected)


def test_the_source_is_copied():
    source = A.copy()
    x = shoal.array(source, replicas=2)
    source[:] = 0
    assert_holds(x, A)


@pytest.mark.parametrize(
    "expression",
    [
        lambda a: np.sin(a * a),
        lambda a: (-a) ** 2 + 2**a,
        lambda a: divmod(a, 4)[1],
        lambda a: a.clip(max=7).astype(np.uint8),
        lambda a: np.clip(a.astype(np.int8), -1000, 5),
        lambda a: np.clip(a.astype(np.uint64), -1, 5),
        lambda a: np.round(a / 7, 2),
        lambda a: np.full_like(a, 3, np.int8) + np.zeros_like(a, bool),
        lambda a: (a * 2j).conj().imag,
        lambda a: a - a.mean(axis=0),
        lambda a: a / a.sum(axis=1, keepdims=True),
        lambda a: a.std(axis=0, ddof=1),
        lambda a: np.linalg.norm(a, axis=1),
        lambda a: np.maximum.reduce(a),
        lambda a: a.dot(a.mT),
    ],
    ids=lambda function: f"line{function.__code__.co_firstlineno}",
)
def test_an_expression_is_as_in_numpy(expression):
    assert_holds(expression(shoal.array(UNEVEN, replicas=4, grid=(2, 2))), expression(UNEVEN))


def test_ints_beyond_int64_keep_their_value():
    a = np.array([1, 2], np.uint64)
    assert_holds(shoal.array(a, 2) + (2**63 + 1), a + (2**63 + 1))
    assert_holds(shoal.array(A, 2) * 10**30, A * 10**30)


def test_a_users_function_is_one_program(compiled):
    def squared_difference(x, y, scale):
        return np.where(x > y, scale, 1) * (x - y) ** 2

    x, y = shoal.array(A, 2), shoal.array(A.T, 2)
    assert_holds(
        shoal.elementwise(squared_difference)(x, y, scale=3), squared_difference(A, A.T, 3)
    )
    assert len(compiled) == 1


def test_a_users_function_may_look_up_a_table_and_return_a_tuple():
    table, keys = np.sqrt(np.arange(1000.0)), np.array([4, 900, 81])
    both = shoal.elementwise(lambda key: (shoal.constant(table)[key], key + 1))
    roots, nexts = both(shoal.array(keys, 2))
    assert_holds(roots, np.array([2.0, 30, 9]))
    assert_holds(nexts, keys + 1)


def test_other_values_and_scalars_compile_nothing(compiled):
    for scale in (2.0, 3.0, -0.5):
        x = shoal.array(A * scale, 2)
        assert_holds((x * scale).sum(axis=0), (A * scale * scale).sum(axis=0))
    assert len(compiled) == 2


def test_a_mean_over_one_row_on_two_replicas():
    x = shoal.array(A[:1], replicas=2)
    assert_holds((x + 1).mean(axis=0), A[0] + 1)
    assert float(x.mean()) == x.mean().item() == 4.5


@pytest.mark.parametrize("spoil", [lambda a: 9 - a / 2, lambda a: a * a / a], ids=["nine", "nan"])
@pytest.mark.parametrize(
    "use",
    [np.sum, np.prod, np.min, np.max, np.var, np.argmax, np.all, lambda a: a @ a.T],
    ids=lambda function: function.__name__,
)
def test_padding_reaches_no_result(spoil, use):
    assert_holds(use(spoil(shoal.array(UNEVEN, 4, grid=(2, 2)))), use(spoil(UNEVEN)))


@pytest.mark.parametrize("function", [np.max, np.argmin])
def test_a_nan_on_one_replica_is_the_extreme(function):
    a = np.array([1, 2, 0, np.nan, 3])
    assert_holds(function(shoal.array(a, 2)), function(a))


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_half_precision_parts_are_not_rounded(dtype):
    x = shoal.array(np.array([4096, 1, -4096, 1], dtype), 2)
    assert_holds(x.sum(), np.asarray(2, dtype))
    assert_holds(x @ np.ones_like(x), np.asarray(2, dtype))


def test_an_empty_array_has_a_sum():
    assert_holds(shoal.array(np.ones((0, 3)), 2).sum(axis=0), np.zeros(3))


@pytest.mark.parametrize(
    ("grid", "operation", "collectives"),
    [
        ((2, 2), lambda x: np.sin(x * x).T, []),
        ((4, 1), lambda x: x.sum(axis=1), []),
        ((2, 2), lambda x: x.sum(), ["all_reduce"]),
        ((4, 1), lambda x: x.reshard(grid=(1, 4)), ["all_to_all"]),
        ((2, 2), lambda x: x.T.reshard(like=x), ["permute"]),
        ((4, 1), lambda x: x @ shoal.array(A, 4, shared=True), []),
        ((4, 1), lambda x: x.T @ x, ["all_reduce"]),
        ((2, 2), lambda x: x @ x, ["all_gather", "all_gather"]),
    ],
)
def test_only_what_is_needed_is_exchanged(compiled, grid, operation, collectives):
    operation(shoal.array(A, 4, grid=grid))
    ops = [word[6:] for text in compiled for word in text.split() if word.startswith("shoal.")]
    assert [op for op in ops if op.startswith(("all_", "permute"))] == collectives


def test_an_update_in_place_is_seen_through_every_name_but_not_by_copies():
    x = alias = shoal.array(A, 2)
    copies = [x.copy(), copy.deepcopy(x), shoal.array(x), x.reshard(like=x)]
    x += shoal.array(A.astype(np.float64), 2)
    assert_holds(alias, 2 * A)
    for kept in copies:
        assert_holds(kept, A)


@pytest.mark.parametrize(
    ("grid", "annotation"), [((4, 1), shoal.split(0)), ((1, 4), shoal.split(1)), ((2, 2), None)]
)
def test_jit_takes_an_array_as_a_split_argument_uncopied(monkeypatch, grid, annotation):
    x = shoal.array(A, 4, grid=grid)
    monkeypatch.delattr(shoal.Program, "put")
    tiles = shoal.jit(lambda tile: 2 * tile, inputs=annotation)(x)
    np.testing.assert_array_equal(tiles, [2 * A[chunk.index] for chunk in x.chunks])


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [(shoal.split(1), np.hstack([A, A])), (shoal.shared(), A), (None, np.stack([A, A]))],
)
def test_a_result_of_jit_becomes_an_array_on_the_replicas(monkeypatch, annotation, expected):
    result = shoal.jit(lambda a: a, replicas=2, inputs=shoal.shared(), outputs=annotation)(A)
    with monkeypatch.context() as patch:
        patch.delattr(shoal.Program, "put")
        patch.delattr(shoal.Resident, "__array__")
        total = shoal.array(result).sum(axis=0)
    assert_holds(total, expected.sum(axis=0))


def test_an_arrays_layout_annotates_a_result_as_tiled_like_it():
    x = shoal.array(UNEVEN, 6, grid=(2, 3)).T
    assert_holds(
        x + shoal.array(shoal.jit(np.exp, outputs=x.layout)(x)), (UNEVEN + np.exp(UNEVEN)).T
    )


def test_a_checkpoint_is_loaded_in_any_tiling(tmp_path):
    path, model = tmp_path / "x.safetensors", shoal.array(UNEVEN.T, 6, grid=(3, 2)).T
    shoal.save(path, {"x": shoal.array(UNEVEN, 2)})
    assert_holds(shoal.load(path, like={"x": model})["x"] + model, 2 * UNEVEN)
