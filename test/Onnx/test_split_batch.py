"""A model with a split batch gives the whole batch's answer, or is refused."""

import numpy as np
import pytest
import shoal

from . import models

# Rows and replicas: even and uneven, with long pieces and with pieces of one row.
SPLITS = [(6, 2), (7, 2), (3, 3), (3, 4)]
CONSTANTS = """<
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1}, int64[1] far = {-99},
    int64[1] few = {2}, int64[1] four = {4},
    int64 first = {0}, int64 step = {1}, float[4] w = {1, -2, 3, 4},
    int64[2] pairs = {-1, 2}, int64[2] rows = {-1, 4}, int64[2] twice = {2, 1}>"""
COUNT = "s = Shape(x)  n = Gather(s, first)"

BY_ROWS = {
    "softmax": "y = Softmax<axis = 1>(x)",
    "norm": "y = LayerNormalization(x, w)",
    "centre": "m = ReduceMean(x, one)  y = Sub(x, m)",
    "reshape": "p = Reshape(x, pairs)  q = Softmax(p)  y = Reshape(q, rows)",
    "transpose": "t = Transpose(x)  u = CumSum(t, first)  y = Transpose(u)",
    "expand": "s = Shape(x)  e = Expand(w, s)  y = Concat<axis = 1>(e, x)",
    "own row": f"{COUNT}  r = Range(first, n, step)  y = Gather(x, r)",
    "width": "s = Shape(x)  n = Gather(s, step)  f = Cast<to = 1>(n)  y = Div(x, f)",
}
ACROSS_ROWS = {
    "centre": "m = ReduceMean(x, zero)  y = Sub(x, m)",
    "sum": "m = ReduceSum(x)  y = Div(x, m)",
    "softmax": "y = Softmax<axis = 0>(x)",
    "running sum": "y = CumSum(x, first)",
    "gram": "t = Transpose(x)  g = MatMul(t, x)  y = MatMul(x, g)",
    "similarity": "t = Transpose(x)  y = MatMul(x, t)",
    "first row": "f = Gather(x, first)  y = Sub(x, f)",
    "last row": "f = Gather(x, minus)  y = Sub(x, f)",
    "first rows": "y = Slice(x, zero, few, zero)",
    "constant": "s = Concat<axis = 0>(one, four)  y = Reshape(w, s)",
    "flip": "y = Slice(x, minus, far, zero, minus)",
    "concat": "y = Concat<axis = 0>(x, x)",
    "tile": "y = Tile(x, twice)",
    "triangle": "y = Trilu(x)",
    "length": f"{COUNT}  f = Cast<to = 1>(n)  y = Div(x, f)",
    "place": f"{COUNT}  r = Range(first, n, step)  f = Cast<to = 1>(r)"
    "  u = Unsqueeze(f, one)  y = Add(x, u)",
}


def parse(body, batch="n"):
    return models.parse(f"(float[{batch}, 4] x) => (float[a, b] y) {CONSTANTS} {{ {body} }}")


def split(model, replicas, **options):
    annotations = {"inputs": shoal.split(0), "outputs": shoal.split(0)}
    return shoal.from_onnx(model, replicas=replicas, **{**annotations, **options})


@pytest.mark.parametrize("gather", [False, True])
@pytest.mark.parametrize(("rows", "replicas"), SPLITS)
@pytest.mark.parametrize("name", BY_ROWS)
def test_a_model_that_works_row_by_row(name, rows, replicas, gather, rng):
    model, x = parse(BY_ROWS[name]), rng.standard_normal((rows, 4), np.float32)
    (whole,) = models.reference(model, x=x)
    found = split(model, replicas, gather=gather)(x)
    np.testing.assert_allclose(np.asarray(found), whole, atol=1e-5)


@pytest.mark.parametrize("gather", [False, True])
@pytest.mark.parametrize(("rows", "replicas"), SPLITS)
@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_a_model_that_works_across_rows_is_refused(name, rows, replicas, gather):
    with pytest.raises((shoal.Error, ValueError), match=r"whole batch's answer|padding"):
        split(parse(ACROSS_ROWS[name]), replicas, gather=gather)(np.ones((rows, 4), np.float32))


@pytest.mark.parametrize("outputs", [None, shoal.split(0)], ids=["unmarked", "split"])
def test_a_model_of_a_fixed_size_is_checked_too(outputs):
    model = split(parse(ACROSS_ROWS["softmax"], batch=3), 2, outputs=outputs)
    with pytest.raises(shoal.Error, match=r"Softmax.*works along dimension 0 of .*'x'"):
        model(np.ones((6, 4), np.float32))


@pytest.mark.parametrize("rows", [3, 4])
def test_a_slice_that_takes_all_of_a_piece_is_refused(rows):
    with pytest.raises(shoal.Error, match="does not grow with the batch"):
        split(parse(ACROSS_ROWS["first rows"]), 2)(np.ones((rows, 4), np.float32))
