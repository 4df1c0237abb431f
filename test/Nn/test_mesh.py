"""`shoal.Mesh`, against the axes of a NumPy array of replica numbers."""

import itertools

import numpy as np
import pytest
import shoal


def along(grid, axes):
    others = [axis for axis in range(grid.ndim) if axis not in axes]
    size = int(np.prod([grid.shape[axis] for axis in axes]))
    return tuple(map(tuple, grid.transpose(*others, *sorted(axes)).reshape(-1, size).tolist()))


@pytest.mark.parametrize("sizes", [(2, 3, 4), (3, 1, 2), (1, 2, 1), (1, 1, 1), (2, 2, 9)], ids=str)
def test_any_set_of_axes(sizes):
    mesh = shoal.Mesh(data=sizes[0], pipeline=sizes[1], tensor=sizes[2])
    grid = np.arange(mesh.replicas).reshape(sizes)
    for count in range(4):
        for axes in itertools.permutations(range(3), count):
            group = mesh.group(*(("data", "pipeline", "tensor")[axis] for axis in axes))
            assert group.members(mesh.replicas) == along(grid, axes)


@pytest.mark.parametrize("side", [1, 2, 3])
def test_rows_and_columns(side):
    mesh = shoal.Mesh(data=5, tensor=side * side)
    grid = np.arange(mesh.replicas).reshape(5, side, side)
    for names, axes in {
        ("rows",): [2],
        ("columns",): [1],
        ("data", "rows"): [0, 2],
        ("columns", "data"): [0, 1],
        ("rows", "columns"): [1, 2],
    }.items():
        assert mesh.group(*names).members(mesh.replicas) == along(grid, axes)


def test_adjacent_axes_are_not_listed():
    mesh = shoal.Mesh(data=64, pipeline=8, tensor=9)
    assert mesh.group("data", "pipeline") == shoal.strided(9, 512)
    assert mesh.group("columns") == shoal.strided(3, 3)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (["rows"], "a square, such as 4 or 9, .* but got 8"),
        (["model"], "expected an axis among .* but got 'model'"),
        (["data", "data"], "do not overlap"),
    ],
)
def test_bad_axes(axes, message):
    with pytest.raises(ValueError, match=message):
        shoal.Mesh(data=2, tensor=8).group(*axes)


def test_bad_meshes():
    with pytest.raises(ValueError, match="tensor axis of at least 1, but got 0"):
        shoal.Mesh(tensor=0)
    with pytest.raises(ValueError, match="do not overlap"):
        shoal.Mesh(tensor=4).group("tensor", "rows")
