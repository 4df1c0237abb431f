"""Rewrites that the random programs do not reach: other hosts, another wire, and large groups."""

import json

import ml_dtypes
import numpy as np
import pytest

TRANSPORTS = [
    pytest.param([], id="threads"),
    pytest.param(["--capabilities=nccl"], id="like-nccl"),
    pytest.param(["--backend=nccl"], id="nccl", marks=pytest.mark.gpu),
]


def all_reduce(kind, type_, annotation=""):
    return f"""func.func @main(%x: {type_} {annotation}) -> {type_} {{
      %y = shoal.all_reduce {kind} %x : {type_}
      return %y : {type_}
    }}"""


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("kind", ["add", "mean"])
def test_bf16_on_the_wire_is_summed_in_f32(tools, rng, transport, kind):
    x = rng.normal(size=(6, 600)).astype(np.float32)
    options = ["--replicas=6", "--wire=bf16", *transport]
    outcome = tools.run(all_reduce(kind, "tensor<600xf32>"), [x], *options)
    total = np.add.accumulate(rounded(x))[-1] / np.float32(6 if kind == "mean" else 1)
    np.testing.assert_array_equal(outcome.outputs[0], [rounded(total)] * 6)
    assert {call["bytes"] for call in outcome.report["calls"]} == {2 * 600}


def test_an_unknown_wire(tools):
    message = tools.error(all_reduce("add", "tensor<2xf32>"), ["random"], "--wire=fp8")
    assert "expected f32 or bf16, but got 'fp8'" in message


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("mean", np.mean), ("max", np.max), ("square_add", lambda x, axis: (x * x).sum(axis))],
)
def test_an_all_reduce_across_slow_hosts(tools, rng, kind, expected):
    hosts = {"threads": {"replicas_per_host": 2, "network_gbps": 0.01}}
    target = tools.folder / "hosts.json"
    target.write_text(json.dumps({"format": 1, "base": "cpu", "transports": hosts}))
    x = rng.integers(-9, 9, (8, 10001)).astype(np.float32)
    options = ["--replicas=8", "--target", target]
    outcome = tools.run(all_reduce(kind, "tensor<10001xf32>"), [x], *options)
    np.testing.assert_array_equal(outcome.outputs[0], [expected(x, axis=0)] * 8)
    calls = [(call["op"], call["group_size"]) for call in outcome.report["calls"]]
    assert calls == [("reduce_scatter", 2), ("all_reduce", 4), ("all_gather", 2)]


def test_a_mean_of_equal_bytes_wraps_in_a_group_that_no_byte_can_count(tools):
    x = np.arange(-128, 128, dtype=np.int8)
    text = all_reduce("mean", "tensor<256xi8>", "{shoal.shared = #shoal.group<all>}")
    outcome = tools.run(text, [x], "--replicas=128")
    wrapped = (x.astype(np.int64) * 128).astype(np.int8)
    np.testing.assert_array_equal(outcome.outputs[0][0], np.trunc(wrapped / 128))
    assert outcome.report["calls"] == []
