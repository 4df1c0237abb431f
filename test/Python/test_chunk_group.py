"""Chunks that are gathered and reduced by hand."""

import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal

SHAPES = [(3, 64), (2, 32), (256,), (2, 2, 64), (2, 33)]


def run(rng, replicas, script):
    """Calls `script(group, chunks, tensors, gradient)`; only the gradient differs by replica."""
    tensors = [rng.normal(size=shape).astype(np.float32) for shape in SHAPES]
    gradient = rng.normal(size=(replicas, 2, 33)).astype(np.float32)

    @shoal.jit(replicas=replicas, inputs={"tensors": shoal.shared()})
    def program(tensors, gradient):
        a, b, c, d, e = tensors
        group = shoal.ChunkGroup(blocks=2, block_size=256)
        chunks = [group.add([a, b]), group.add([c]), group.add([d]), group.add([e], private=68)]
        return script(group, chunks, tensors, gradient)

    return tensors, gradient, program(tensors, gradient)


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_two_shared_blocks_and_a_private_one(rng, replicas):
    def script(group, chunks, tensors, gradient):
        (c0, c1, c2, c3), (a, b, c, d, e) = chunks, tensors
        assert group.chunks_of([e, b, a]) == [c0, c3]
        group.access(c0)
        group.access(c1)
        read = [group.read(a), group.read(b), group.read(c, copy=True)]
        assert [group.is_gathered(chunk) for chunk in chunks] == [True, True, False, False]
        assert not group.has_block_for(c2)
        assert group.has_block_for(c3)
        group.access(c3)
        group.release(c1)
        assert group.has_block_for(c2)
        group.access(c2)
        read += [group.read(d), group.read(e, copy=True)]
        group.write(e, gradient)
        shard = group.reduce(c3)
        assert not group.is_gathered(c3)
        group.access(c3)
        return read, shard, group.read(e)

    tensors, gradient, (read, shard, mean) = run(rng, replicas, script)
    for got, original in zip(read, tensors, strict=True):
        assert_array_equal(got, [original] * replicas)
    assert_allclose(mean, [gradient.mean(0)] * replicas, atol=1e-6)
    assert_allclose(shard, np.append(gradient.mean(0), [0, 0]).reshape(replicas, -1), atol=1e-6)


def third_access(group, chunks, *_):
    for chunk in chunks[:3]:
        group.access(chunk)


def stale_view(group, chunks, tensors, _):
    group.access(chunks[1])
    view = group.read(tensors[2])
    group.release(chunks[1])
    return view + 1


def early_reduce(group, chunks, tensors, _):
    group.access(chunks[0])
    group.write(tensors[0], group.read(tensors[0]) * 2)
    return group.reduce(chunks[0])


@pytest.mark.parametrize("replicas", [1, 2, 4])
@pytest.mark.parametrize(
    ("script", "message"),
    [
        (third_access, "expected a free block"),
        (stale_view, "but it is released"),
        (early_reduce, "but tensor 1 is in hold"),
    ],
)
def test_a_wrong_order_is_reported_at_its_line(rng, replicas, script, message):
    with pytest.raises(shoal.Error, match=rf"test_chunk_group.py:\d+.*{message}"):
        run(rng, replicas, script)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda group, _, tensors, g: group.add([tensors[2] + 1, g]), "1 to 256 elements"),
        (lambda group, _, __, g: group.add([g], private=67), "2 members divide"),
        (lambda group, _, __, g: group.add([g.astype("f8")]), "tensors of float32"),
        (lambda group, _, __, g: group.add([g], shard=g), "expected a shard of"),
        (lambda group, _, tensors, __: group.add(tensors[:1]), "got one again"),
        (lambda group, _, __, g: group.read(g), "given to `add`"),
        (lambda group, _, __, g: group.access(g), "a chunk of this group"),
        (lambda group, _, tensors, __: group.move(tensors[0], "gone"), "one of the states"),
    ],
)
def test_bad_arguments(rng, script, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(rng, 2, script)
