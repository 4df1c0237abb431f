"""`shoal.jit`: nested arguments, annotations, state, constants and when it compiles."""

import collections
import re

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

Pair = collections.namedtuple("Pair", ["left", "right"])
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_arguments_and_results_keep_their_structure():
    @shoal.jit(replicas=2)
    def f(tree, *rest, scale=2, **named):
        pair = tree["pairs"][0]
        return {"pair": Pair(pair.right * scale, None), "rest": [rest, named["last"]]}

    result = f({"pairs": [Pair(X, X + 1)], "nothing": None}, X + 2, last=X + 3)
    assert type(result["pair"]) is Pair
    assert result["pair"].right is None
    assert_array_equal(result["pair"].left, (X + 1) * 2, strict=True)
    (rest,), last = result["rest"]
    assert_array_equal([rest, last], [X + 2, X + 3])


def test_leaves_are_named_by_their_paths():
    f = shoal.jit(lambda model, *xs: {"sum": model["a.b"]}, replicas=2)
    text = f.lower({"layers": [Pair(X, X)], "a": {"b": X}, "a.b": X, '"\n': X}, X)
    assert re.findall(r'shoal.name = "(.*?)"', text) == [
        "model.layers.0.left",
        "model.layers.0.right",
        "model.a.b",
        "model.a.b'",
        r"model.\22\0A",
        "xs.0",
        "result.sum",
    ]


def test_it_compiles_again_only_for_a_new_shape_type_or_structure():
    traces = []

    @shoal.jit(replicas=2)
    def f(x, scale):
        traces.append(x)
        return x[0] * scale if isinstance(x, list) else x * scale

    for scale in (1.5, 2.5):
        assert_array_equal(f(X, scale), X * scale, strict=True)
    assert_array_equal(f(scale=4.0, x=X), X * 4)
    assert len(traces) == 1
    for count, x in enumerate([X[:, :2], X.astype(np.uint8), [X]], 2):
        for _ in range(2):
            assert_array_equal(f(x, 2.0), np.squeeze(x) * 2.0, strict=True)
        assert len(traces) == count


@pytest.mark.parametrize(
    "annotations", [(shoal.shared(), shoal.split(-1)), {"x": shoal.split(1), "w": shoal.shared()}]
)
def test_annotations_go_by_position_or_by_name(annotations):
    @shoal.jit(
        replicas=2, inputs=annotations, outputs=[shoal.split(-1, size=3), shoal.shared(), None]
    )
    def f(w, x):
        assert (w.shape, x.shape) == ((2, 1), (2, 2))
        return w * x, shoal.all_reduce(x.sum()), x

    product, total, pieces = f(X[:, :1], x=X)
    assert_array_equal(product, X[:, :1] * X, strict=True)
    assert_array_equal(total, X.sum(), strict=True)
    assert_array_equal(pieces, [[[0, 1], [3, 4]], [[2, 0], [5, 0]]])


def test_annotations_over_groups_combine():
    rows, columns = shoal.orthogonal(2), shoal.consecutive(3)
    grid = shoal.split(0, rows) | shoal.split(1, columns)

    @shoal.jit(
        replicas=6, inputs={"tree": {"x": grid, "bias": shoal.shared(columns)}}, outputs=grid
    )
    def f(tree):
        return tree["x"] + tree["bias"] + tree["own"]

    result = f({"x": X, "bias": np.float32([100, 200]), "own": np.float32([10] * 3 + [20] * 3)})
    assert_array_equal(result, X + np.float32([[110], [220]]), strict=True)


def test_a_resident_array_brings_its_layout_sign_and_replicas():
    x = np.uint8([[250, 251, 252], [1, 2, 3]])
    resident = shoal.jit(
        lambda x: x, replicas=2, inputs=shoal.split(1), outputs=shoal.split(1, size=3)
    )(x)
    pieces = shoal.jit(lambda x: x // 2)(resident)
    assert_array_equal(pieces, np.uint8([[[125, 125], [0, 1]], [[126, 0], [1, 0]]]), strict=True)


def test_state_is_passed_and_returned():
    @shoal.jit(replicas=2, inputs={"model": shoal.state(shoal.shared()), "count": shoal.state()})
    def step(x, model, count):
        total = shoal.all_reduce(x)
        return {"b": model["w"], "w": model["w"] + total}, count + 1, x * 2

    model, count = {"w": np.ones(3, np.float32), "b": np.zeros(3, np.float32)}, 0
    for _ in range(3):
        old = model
        model, count, doubled = step(X, model, count)
    assert_array_equal(model["w"], 1 + 3 * X.sum(0), strict=True)
    assert_array_equal(model["b"], 1 + 2 * X.sum(0))
    assert_array_equal(count, 3)
    assert_array_equal(doubled, X * 2)
    with pytest.raises(shoal.Error, match="donated"):
        np.asarray(old["w"])


def test_the_only_state_may_be_the_whole_result():
    swap = shoal.jit(lambda pair: pair[::-1], replicas=2, inputs=shoal.state())
    assert_array_equal(swap(swap(swap((X, -X)))), [-X, X])


def test_large_constants_stay_out_of_the_text(rng):
    table = rng.normal(size=(1000, 3))

    @shoal.jit(replicas=2)
    def f(i):
        return shoal.constant(table)[i] + (table + np.zeros((1000, 3)) * i)[i]

    text = f.lower(np.array([7, 999]))
    assert_array_equal(f(np.array([7, 999])), table[[7, 999]] * 2)
    assert len(text) < 20_000
    assert text.count('shoal.name = "constant') == 1


def test_a_long_range_is_computed_and_needs_no_memory():
    ranges = [np.arange(9000, -9, -7), np.arange(2000).astype(np.uint8).reshape(1, -1, 1)]
    f = shoal.jit(lambda: ranges, replicas=1, outputs=shoal.shared())
    assert "constant0" not in f.lower()
    for result, expected in zip(f(), ranges, strict=True):
        assert_array_equal(result, expected, strict=True)


def test_ones_like_a_replicas_own_array_are_equal_everywhere():
    ones = shoal.jit(np.ones_like, replicas=2, outputs=shoal.shared())
    assert_array_equal(ones(X), np.ones(3))


def test_a_constant_has_the_value_that_it_had_when_it_was_used():
    scratch = np.arange(1000.0)

    @shoal.jit(replicas=1)
    def f(x):
        first = x + scratch
        scratch[:] = -scratch
        return first - scratch

    for sign in (1, -1):
        assert_array_equal(f(np.zeros(1)), [np.arange(1000) * 2 * sign])


@pytest.mark.parametrize("size", [3, 3000])
def test_constants_of_any_type_and_memory_order(size):
    counted = np.arange(size * 2)
    constants = [
        counted.astype(">i4"),
        counted.reshape(2, -1).T[::-1],
        counted % 3 == 0,
        counted * 1j,
        np.where(counted % 2, -0.0, 0.0),
        np.full(size, np.nan, np.float16),
        ~counted.astype(np.uint64),
    ]
    results = shoal.jit(lambda: constants, replicas=2, outputs=shoal.shared())()
    for result, expected in zip(results, constants, strict=True):
        assert np.asarray(result).tobytes() == expected.astype(result.dtype).tobytes()
        assert result.dtype == expected.dtype.newbyteorder("=")


def test_an_int_argument_is_checked_as_an_index_unless_a_branch_guards_it():
    row = shoal.jit(lambda x, i: x[i + 1], replicas=2)
    assert_array_equal(row(X, -4), X[:, 0])
    with pytest.raises(IndexError, match=r"argument 'i': .* from -3 to 2, but got 3"):
        row(X, 2)
    guarded = shoal.jit(lambda x, i: shoal.cond(i < 3, lambda: x[i], x.sum), replicas=2)
    assert_array_equal(guarded(X, 3), X.sum(1))


def test_a_jitted_function_is_inlined_into_another():
    inner = shoal.jit(lambda x: shoal.all_reduce(x), replicas=2)
    assert_array_equal(shoal.jit(lambda x: inner(x) + 1, replicas=2)(X), [X.sum(0) + 1] * 2)


def test_compile_options_reach_the_report():
    f = shoal.jit(shoal.all_reduce, replicas=2, chunk_bytes=1024, entry="sum up")
    report = f.compile(np.ones((2, 1024), np.float32)).report
    assert {call["bytes"] for call in report["calls"]} == {1024}


def test_lowered_text_is_a_program_of_its_own():
    text = shoal.jit(lambda x: x + shoal.rank(), replicas=2).lower(X)
    assert_array_equal(shoal.compile(text)(X), X + np.float32([[0], [1]]))


def test_a_method_can_be_jitted():
    class Scaler:
        factor = 3

        def scale(self, x):
            return x * self.factor

    assert_array_equal(shoal.jit(Scaler().scale, replicas=2, inputs=[None])(X), X * 3)


def test_programs_share_one_copy_of_a_constant(rng):
    table = rng.normal(size=100_000)
    f = shoal.jit(lambda i: shoal.constant(table)[i], replicas=2)
    before = shoal.memory_used()
    for indices in ([[7], [9]], [[7, 8], [9, 10]]):
        assert_array_equal(f(np.array(indices)), table[indices])
    assert table.nbytes <= shoal.memory_used() - before <= 2 * table.nbytes


def test_numbers_and_scalars_are_shared_whatever_the_annotations_say():
    f = shoal.jit(lambda *xs: [x / 2 for x in xs], replicas=2, inputs=shoal.split())
    halves = f(X, np.float16(3), 5, 2**63)
    assert [np.asarray(x).max() for x in halves] == [2.5, 1.5, 2.5, 2.0**62]


def test_an_argument_may_offer_nothing_but_dlpack():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    double = shoal.jit(lambda tree: tree["x"] * 2, replicas=2)
    x = np.arange(12).reshape(2, 6)
    for array in (x, x[:, ::2], x.astype(np.float32)):
        np.testing.assert_array_equal(double({"x": Foreign(array)}), array * 2, strict=True)


def test_state_from_the_host_is_passed_back_without_another_trace():
    traces = []

    @shoal.jit(replicas=2, inputs=(None, shoal.state({"w": shoal.split(0), "n": shoal.shared()})))
    def step(x, model):
        traces.append(x)
        return {"w": model["w"] + x, "n": model["n"] + 1}

    model = {"w": np.zeros(4), "n": 0}
    for _ in range(3):
        model = step(np.array([1.0, 2.0]), model)
    assert (np.asarray(model["w"]).tolist(), int(model["n"]), len(traces)) == ([3, 3, 6, 6], 3, 1)
