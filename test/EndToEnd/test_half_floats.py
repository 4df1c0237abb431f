"""No rewrite overflows f16 or loses 16-bit digits, and `mean` does neither on any transport.

Each expected value is the exact one, which the program as written reaches without rounding.
"""

import json

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

from .test_simplify import TRANSPORTS, all_reduce
from .training import BF16

F16 = np.dtype(np.float16)
STATE = shoal.state(shoal.shared())
# Adding two of the first overflows f16, and adding 1 to the second changes nothing.
HARD = pytest.mark.parametrize(
    ("dtype", "big", "small"), [(F16, 40000, 40000), (F16, 2048, 1), (BF16, 256, 1)], ids=str
)


def floats(x):
    return np.asarray(x).astype(np.float32)


@HARD
@pytest.mark.parametrize("collective", [shoal.all_reduce, shoal.reduce_scatter])
def test_a_sum_of_reductions(dtype, big, small, collective):
    f = shoal.jit(lambda x, y: collective(x) + collective(y), replicas=2)
    x, y = np.array([[big] * 2, [-big] * 2], dtype), np.array([[small] * 2, [0] * 2], dtype)
    assert (floats(f(x, y)) == small).all()


def test_a_factor_is_not_applied_before_the_reduction():
    f = shoal.jit(lambda x, y: 4 * shoal.all_reduce(x) + shoal.all_reduce(y), replicas=2)
    assert (floats(f(np.float16([[32768], [-32768]]), np.float16([[1], [2]]))) == 3).all()


@HARD
def test_a_total_of_reductions_in_a_loop(dtype, big, small):
    def total(x):
        return shoal.fori_loop(0, 2, lambda i, y: y + shoal.all_reduce(x[i]), np.zeros(2, dtype))

    x = np.array([[big, small], [-big, 0]], dtype)[..., None].repeat(2, -1)
    assert (floats(shoal.jit(total, replicas=2)(x)) == small).all()


def test_a_grid_is_not_merged_into_a_ring_that_rounds_at_each_hop():
    def total(x):
        return shoal.all_reduce(shoal.all_reduce(x, over=shoal.consecutive(2)), over=columns)

    columns, x = shoal.orthogonal(2), np.ones((4, 8), BF16)
    for target, sizes in [("cpu", [4]), ("h100", [2, 2])]:
        report = shoal.jit(total, replicas=4, target=target).compile(x).report
        assert [call["group_size"] for call in report["calls"]] == sizes


@HARD
def test_a_sum_across_slow_hosts(dtype, big, small):
    hosts = {"threads": {"replicas_per_host": 2, "network_gbps": 0.01}}
    target = json.dumps({"format": 1, "base": "cpu", "transports": hosts})
    x = np.array([big, small, -big, 0], dtype)[:, None].repeat(10000, 1)
    assert (floats(shoal.jit(shoal.all_reduce, replicas=4, target=target)(x)) == small).all()


@HARD
def test_shards_that_are_summed_across_copies(dtype, big, small):
    def step(w, g):
        return w + shoal.all_reduce(g)

    f = shoal.jit(step, replicas=4, inputs=(STATE, None), shard_state=3, shard_size=2)
    g = np.array([big, small, -big, 0], dtype)[:, None].repeat(64, 1)
    assert (floats(f(np.zeros(64, dtype), g)) == small).all()


@HARD
def test_a_total_of_gradients_at_stage_two(dtype, big, small):
    def step(w, g):
        total = shoal.fori_loop(0, 2, lambda i, total: total + g[i], np.zeros_like(w))
        return w + shoal.all_reduce(total)

    f = shoal.jit(step, replicas=2, inputs=(STATE, None), shard_state=2)
    g = np.array([[big, -big], [small, 0]], dtype)[..., None].repeat(64, -1)
    assert (floats(f(np.zeros(64, dtype), g)) == small).all()


@HARD
def test_a_sum_over_a_sharded_tensor(dtype, big, small):
    text = """func.func @main(%w: T {shoal.shared = #shoal.group<all>, shoal.next = 0}, %g: T)
        -> (T, tensor<E>) {
      %sum = shoal.all_reduce add %g : T
      %new = arith.addf %w, %sum : T
      %zero = arith.constant dense<0.0> : tensor<E>
      %total = linalg.reduce { arith.addf } ins(%new : T) outs(%zero : tensor<E>) dimensions = [0]
      return %new, %total : T, tensor<E>
    }""".replace("T", "tensor<64xE>").replace("E", "f16" if dtype == F16 else "bf16")
    w = np.zeros(64, dtype)
    w[[0, 1, -1]] = big, small, -big
    program = shoal.compile(text, replicas=2, shard_state=3)
    assert program.report["state_bytes"] == 64
    assert (floats(program(w, np.zeros((2, 64), dtype))[1]) == small).all()


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("replicas", [3, 4])
def test_a_mean_of_f16_neither_overflows_nor_underflows(tools, transport, replicas):
    row = np.float16([65504, -60000, 2**-24, 3 * 2**-24, 1.001, 0])
    options = ["--replicas", replicas, *transport]
    (mean,) = tools.run(
        all_reduce("mean", "tensor<6xf16>"), [np.tile(row, (replicas, 1))], *options
    ).outputs
    assert_array_equal(mean, [row] * replicas)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_mean_divides_by_the_size_of_its_own_group(tools, transport):
    text = all_reduce("mean", "tensor<1xbf16>").replace("%x :", "%x over <[[0, 1, 2], [3, 4]]> :")
    x = np.array([[5], [0], [0], [1], [2]], BF16)
    (mean,) = tools.run(text, [x], "--replicas=5", *transport).outputs
    assert_array_equal(mean.view(BF16)[:, 0], np.array([5 / 3] * 3 + [1.5] * 2, BF16))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_mean_of_means_divides_by_both_sizes(tools, transport):
    def mean(x):
        rows = shoal.all_reduce(x, "mean", over=shoal.consecutive(2))
        return shoal.all_reduce(rows, "mean", over=shoal.orthogonal(3))

    x = np.float32([[0], [6], [12], [18], [24], [36]])
    (got,) = tools.run(shoal.jit(mean, replicas=6).lower(x), [x], "-O0", *transport).outputs
    assert_array_equal(got, [[16]] * 6)


def test_a_loss_does_not_hold_up_the_bucket_of_the_gradients():
    def step(weights, x):
        def loss(weights):
            y = x
            for w in weights:
                y = np.tanh(y @ w)
            return shoal.all_reduce(y.mean(), "mean")

        value, slopes = shoal.value_and_grad(loss)(weights)
        return [w - g for w, g in zip(weights, slopes, strict=True)], value

    options = {"target": "h100", "shard_state": 0, "bucket_bytes": 1 << 20, "remarks": True}
    f = shoal.jit(step, replicas=8, inputs=(STATE, None), **options)
    with pytest.warns(UserWarning, match="become one group with a bucket"):
        f.compile([np.ones((256, 256), "f")] * 8, np.ones((8, 512, 256), "f"))


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64", "i8", "i32", "complex<f32>"])
def test_nccl_is_asked_for_a_sum(tools, element):
    text = all_reduce("mean", f"tensor<64x{element}>")
    lowered = tools.lower(text, "replicas=8 target=h100").read_text()
    assert "nccl.all_reduce sum" in lowered
    assert "avg" not in lowered


def test_a_large_mean_of_f16_sends_no_wider_type():
    text = all_reduce("mean", "tensor<16777216xf16>")
    calls = shoal.compile(text, replicas=8, target="a100").report["calls"]
    sent = sum(call["bytes"] * call["times"] for call in calls)
    # An all-reduce is a reduce-scatter and an all-gather of as many bytes.
    assert {call["op"] for call in calls} == {"all_to_all", "all_gather"}
    assert sent == 2 * 2 * 16777216
