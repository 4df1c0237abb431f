"""Every stage gives what the unsharded step gives, in the memory that it promises."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shoal._trace.trees import flatten
from Tools.test_long_runs import MIB, peak_bytes

from .training import BF16, adam_in_numpy, adam_training, count, make_weights

BACKENDS = ["threads", pytest.param("nccl", marks=pytest.mark.gpu)]


def awkward_weights(rng):
    """Odd sizes, a layer in bf16, and a weight that nothing reads."""
    weights = make_weights(rng, [7, 13, 5, 11, 13])
    weights |= {name: weights[name].astype(BF16) for name in ("w2", "b2")}
    return weights | {"unused": rng.normal(size=(3, 3)).astype(np.float32)}


def report_of(tools, text, *options):
    return json.loads(tools.call("shoal-compile", tools.source(text), *options).stdout)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("replicas", [2, 3, 4])
def test_stages_give_the_same_bits(tools, rng, replicas, backend):
    training = adam_training(rng, awkward_weights(rng), replicas, tied=True, frozen=["b1"])
    options = ["--deterministic", "--backend", backend, "--shard-chunk-bytes", 400]
    whole = training.run(tools, 20, *options, "--shard-state", 0)
    for got, expected in zip(whole.outputs, adam_in_numpy(training, 20, tied=True), strict=True):
        assert_allclose(got.astype(np.float32), expected.astype(np.float32), atol=0.02, rtol=0.02)
    for stage in (1, 2, 3):
        sharded = training.run(tools, 20, *options, "--shard-state", stage)
        assert sharded.report["state_bytes"] < whole.report["state_bytes"]
        for got, expected in zip(sharded.outputs, whole.outputs, strict=True):
            assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("replicas", "stage"), [(2, 3), (3, 1), (4, 2)])
def test_clipping_takes_one_scalar_all_reduce(tools, rng, replicas, stage, backend):
    training = adam_training(rng, make_weights(rng, [7, 13, 5, 11]), replicas, clip=0.3)
    options = ["--shard-state", stage, "--shard-chunk-bytes", 300, "--backend", backend]
    done = training.run(tools, 20, *options)
    for got, expected in zip(done.outputs, adam_in_numpy(training, 20, clip=0.3), strict=True):
        assert_allclose(got, expected, atol=2e-5)
    sums = [call for call in done.report["calls"] if call["op"].endswith("all_reduce")]
    assert [call["bytes"] for call in sums] == [4]


def test_stages_clip_to_the_same_bits(tools, rng):
    training = adam_training(rng, make_weights(rng, [17, 33, 25, 11]), 3, clip=0.3)
    whole = training.run(tools, 5, "--deterministic", "--shard-state", 0)
    for stage, chunk in [(1, 300), (2, 3000), (3, 300), (3, 30000)]:
        options = ["--deterministic", "--shard-state", stage, "--shard-chunk-bytes", chunk]
        sharded = training.run(tools, 5, *options)
        assert sharded.report["state_bytes"] < 0.6 * whole.report["state_bytes"]
        for got, expected in zip(sharded.outputs, whole.outputs, strict=True):
            assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("options", [[], ["--deterministic"]])
@pytest.mark.parametrize("stage", [1, 3])
def test_a_subgroup_holds_one_copy(tools, rng, stage, options):
    training = adam_training(rng, make_weights(rng, [9, 16, 5]), 6, clip=0.3)
    done = training.run(tools, 5, "--shard-state", stage, "--shard-size", 2, *options)
    for got, expected in zip(done.outputs, adam_in_numpy(training, 5, clip=0.3), strict=True):
        assert_allclose(got, expected, atol=1e-5)
    gathers = [call for call in done.report["calls"] if call["op"].endswith("all_gather")]
    assert {call["group_size"] for call in gathers} == {2}


def test_a_shard_size_must_divide_the_group(tools, rng):
    text = tools.source(adam_training(rng, make_weights(rng, [4, 4]), 4).trace())
    done = tools.call("shoal-compile", text, "--shard-state", 1, "--shard-size", 3, status=1)
    assert "expected a shard size that divides the 4 members" in done.stderr


@pytest.mark.parametrize("replicas", [3, 8])
def test_state_bytes_follow_the_formulas(tools, rng, replicas):
    weights = make_weights(rng, [300, 301, 333, 300])
    text = adam_training(rng, weights, replicas).trace()
    p = sum(w.size for w in weights.values())
    expected = [12 * p, 4 * p + 8 * p / replicas, 4 * p + 8 * p / replicas, 12 * p / replicas]
    for stage, formula in enumerate(expected):
        report = report_of(tools, text, "--shard-state", stage)
        assert report["state_bytes"] == pytest.approx(formula, rel=0.002)


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_the_process_takes_the_memory_of_the_report(tools, rng, stage):
    training = adam_training(rng, make_weights(rng, [1000] * 5), 4)
    program = tools.compile(training.trace(), "--shard-state", stage, "--report=report.json")
    reported = 4 * json.loads((tools.folder / "report.json").read_text())["peak_bytes"]
    states = len(flatten(training.state)[0])
    options = ["--input=random"] * (states + 1) + ["--output=/dev/null"] * states
    assert 0.95 * reported < peak_bytes(tools, program, *options) < reported + 24 * MIB


@pytest.mark.parametrize("target", ["cpu", "h100"])
def test_stage_two_keeps_few_gradients(tools, rng, target):
    weights = make_weights(rng, [256] * 17)
    text = adam_training(rng, weights, 4).trace()
    report = report_of(tools, text, "--shard-state", 2, "--target", target)
    assert report["pool_bytes"] < sum(w.nbytes for w in weights.values()) / 2


@pytest.mark.parametrize("target", ["cpu", pytest.param("h100", marks=pytest.mark.slow)])
def test_the_memory_limit_buys_fewer_gathers(tools, rng, target):
    layers, chunk = 8, 128 * 129 * 4
    text = adam_training(rng, make_weights(rng, [128] * (layers + 1)), 2).trace()
    options = ["--shard-state", 3, "--shard-chunk-bytes", chunk, "--target", target]
    least = report_of(tools, text, *options)
    gathers = []
    for spare in (0, 2, 4, layers):
        limit = least["peak_bytes"] + spare * (chunk + 256)
        report = report_of(tools, text, *options, "--memory-limit", limit)
        assert report["peak_bytes"] <= limit
        gathered = [call for call in report["calls"] if call["op"].endswith("all_gather")]
        gathers.append(sum(call["bytes"] * call["times"] for call in gathered) / chunk)
        assert gathers[-1] <= max(layers, 2 * layers - (1 + spare))
    assert gathers[0] > gathers[1] > gathers[2] > gathers[3] == layers


def test_a_limit_too_small_for_a_chunk_is_an_error(tools, rng):
    text = adam_training(rng, make_weights(rng, [64, 64, 256]), 4).trace()
    state = report_of(tools, text, "--shard-state", 3)["state_bytes"]
    options = ["--shard-state", 3, "--memory-limit", state + 30_000]
    error = tools.call("shoal-compile", tools.source(text), *options, status=1).stderr
    assert "room for the largest chunk of 65536 bytes" in error
    enough = int(error.split("at least ")[1].split()[0])
    assert report_of(tools, text, *options[:3], enough)["peak_bytes"] <= enough


@pytest.mark.parametrize(("widths", "is_faster"), [([256] * 4, True), ([4, 4], False)])
def test_stage_one_is_picked_where_it_is_faster(tools, rng, widths, is_faster):
    training = adam_training(rng, make_weights(rng, widths), 2)
    picked = training.run(tools, 3, "--deterministic")
    whole = training.run(tools, 3, "--deterministic", "--shard-state", 0)
    assert (count(picked.report, "reduce_scatter") > 0) == is_faster
    for got, expected in zip(picked.outputs, whole.outputs, strict=True):
        assert_array_equal(got, expected)
