"""Groups, and each collective over each form of group."""

import numpy as np
import pytest
import shoal

FORMS = {
    shoal.ALL: [[0, 1, 2, 3, 4, 5]],
    shoal.NONE: [[0], [1], [2], [3], [4], [5]],
    shoal.consecutive(2): [[0, 1], [2, 3], [4, 5]],
    shoal.orthogonal(2): [[0, 3], [1, 4], [2, 5]],
    shoal.strided(2, 3): [[0, 2, 4], [1, 3, 5]],
    shoal.groups([[5, 2, 3], [4, 0, 1]]): [[4, 0, 1], [5, 2, 3]],
}


@pytest.mark.parametrize("group", FORMS, ids=repr)
def test_a_group_tells_its_members_size_and_ranks(group):
    members = FORMS[group]
    assert list(map(list, group.members(6))) == members
    assert group.size(6) == len(members[0])
    ranks = group.ranks(6)
    assert [[ranks[replica] for replica in one] for one in members] == [
        [*range(len(one))] for one in members
    ]


def test_strided_groups_repeat_in_blocks():
    assert shoal.strided(2, 2).members(8) == ((0, 2), (1, 3), (4, 6), (5, 7))


def piece(x, axis, count, rank):
    size = -(-x.shape[axis] // count)
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, size * count - x.shape[axis])
    return np.split(np.pad(x, widths), count, axis)[rank]


@pytest.mark.parametrize("over", FORMS, ids=repr)
def test_every_collective(over, rng):
    @shoal.jit(replicas=6)
    def exchange(x):
        last = over.size() - 1
        flat, columns = shoal.slice(x, over=over), shoal.slice(x, dim=-1, over=over)
        return {
            "rank": shoal.rank(over),
            "all_reduce": shoal.all_reduce(x, over=over),
            "reduce_scatter": shoal.reduce_scatter(x, "max", over=over),
            "reduce_scatter dim": shoal.reduce_scatter(x, "square_add", dim=-1, over=over),
            "slice": flat,
            "slice dim": columns,
            "all_gather": shoal.all_gather(x, over=over),
            "all_gather dim": shoal.all_gather(x, dim=-2, over=over),
            "all_gather shape": shoal.all_gather(flat, shape=(5, 6), over=over),
            "all_gather both": shoal.all_gather(columns, dim=-1, shape=x.shape, over=over),
            "all_to_all": shoal.all_to_all(x, split=-2, concat=-1, over=over),
            "broadcast": shoal.broadcast(x, root=last, over=over),
            "reduce": shoal.reduce(x, "min", root=shoal.constant(last), over=over),
            "permute": shoal.permute(x, [(0, last)], over=over),
            "vary": shoal.vary(x, over=over),
        }

    x = rng.integers(-99, 99, (6, 6, 5), np.int32)
    results = {name: np.asarray(value) for name, value in exchange(x).items()}
    for members in FORMS[over]:
        xs, k = x[members], len(members)
        for rank, own in enumerate(xs):
            expected = {
                "rank": rank,
                "all_reduce": xs.sum(0),
                "reduce_scatter": piece(xs.max(0).ravel(), 0, k, rank),
                "reduce_scatter dim": piece((xs**2).sum(0), 1, k, rank),
                "slice": piece(own.ravel(), 0, k, rank),
                "slice dim": piece(own, 1, k, rank),
                "all_gather": xs.ravel(),
                "all_gather dim": np.vstack(xs),
                "all_gather shape": np.hstack(
                    [piece(xs[r].ravel(), 0, k, r) for r in range(k)]
                ).reshape(5, 6),
                "all_gather both": np.hstack([piece(xs[r], 1, k, r) for r in range(k)])[:, :5],
                "all_to_all": np.hstack([piece(other, 0, k, rank) for other in xs]),
                "broadcast": xs[-1],
                "reduce": xs.min(0) * (rank == k - 1),
                "permute": xs[0] * (rank == k - 1),
                "vary": own,
            }
            for name, values in results.items():
                np.testing.assert_array_equal(values[members[rank]], expected[name], name)


def test_reductions_respect_unsigned_and_bool_types():
    @shoal.jit(replicas=3)
    def f(x):
        pairs = [(x, "min"), (x, "max"), (x, "mean"), (x > 100, "min"), (x > 100, "max")]
        uneven = shoal.all_reduce(x, "mean", over=[[0, 2], [1]])
        return [shoal.all_reduce(*pair) for pair in pairs], uneven

    results, uneven = f(np.uint8([200, 9, 4]))
    assert [np.asarray(x)[0] for x in results] == [4, 200, 71, False, True]
    np.testing.assert_array_equal(uneven, np.uint8([102, 9, 102]), strict=True)


def test_a_collective_takes_a_tree_or_a_number():
    f = shoal.jit(lambda x: shoal.all_reduce({"x": x, "count": [1]}), replicas=2)
    result = f(np.float32([1, 2]))
    assert np.asarray(result["x"]).tolist() == [3, 3]
    assert np.asarray(result["count"][0]).tolist() == [2, 2]


def test_an_unrolled_weighted_sum_of_reductions_is_one_reduction(rng):
    @shoal.jit(replicas=3)
    def blend(x):
        a, b, c, d, e = (shoal.all_reduce(row) for row in x)
        return sum([a, b / 2, 3 * c]) - d + 2 * e

    x = rng.integers(-9, 9, (3, 5, 8)).astype(np.float32)
    np.testing.assert_array_equal(blend(x), [np.array([1, 0.5, 3, -1, 2]) @ x.sum(0)] * 3)
    assert [call["bytes"] for call in blend.compile(x).report["calls"]] == [8 * 4]
