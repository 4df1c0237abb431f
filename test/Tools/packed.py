"""A program whose state is packed by hand, as sharding packs it."""

import numpy as np

from .programs import SHARED

# The whole tensors. `m` is cut by columns over a tensor-parallel group.
SHAPES = {"w": (3, 5), "empty": (0, 2), "b": (), "m": (4, 7)}


def values(rng):
    return {name: rng.integers(-9, 9, shape).astype(np.float32) for name, shape in SHAPES.items()}


def packed(replicas, shards, columns=1, *, state=True, shapes=SHAPES, gap=1):
    """Doubles each tensor and adds the stream `x`, which is argument 1 and also result 0.

    The chunk is cut into `shards` over every `columns`-th replica.
    """
    entries, offset = [], 0
    for number, (name, shape) in enumerate(shapes.items()):
        piece, layout = list(shape), SHARED
        if name == "m" and columns > 1:
            piece[1] = -(-shape[1] // columns)
            layout = f"shoal.split = [#shoal.cut<dim 1 of {shape[1]} over <consecutive {columns}>>]"
        type_ = "x".join([*map(str, piece), "f32"])
        fields = f'type = tensor<{type_}>, offset = {offset}, shoal.name = "{name}", {layout}'
        entries.append((number, fields))
        offset += int(np.prod(piece)) + gap

    def holds(position):
        listed = ", ".join(f"{{position = {position(n)}, {fields}}}" for n, fields in entries)
        over = f", shoal.shard = #shoal.group<stride {columns}, size {shards}>"
        return f"shoal.holds = [{listed}]" + over * (shards > 1)

    chunk = f"tensor<{-(-offset // shards)}xf32>"
    return f"""module attributes {{shoal.replicas = {replicas}}} {{
  func.func @main(%x: f32 {{{SHARED}, shoal.stream, shoal.name = "x"}},
                  %chunk: {chunk} {{{holds(lambda n: n + (n > 0))}{", shoal.next = 0" * state}}})
      -> ({chunk} {{{holds(lambda n: n + 1)}}},
          f32 {{{SHARED}, shoal.stream, shoal.name = "seen"}}) {{
    %twice = arith.addf %chunk, %chunk : {chunk}
    %all = tensor.splat %x : {chunk}
    %next = arith.addf %twice, %all : {chunk}
    return %next, %x : {chunk}, f32
  }}
}}"""


def stepped(tensors, xs):
    for x in xs:
        tensors = {name: 2 * value + np.float32(x) for name, value in tensors.items()}
    return tensors


def assert_same(found, expected):
    for name, value in expected.items():
        np.testing.assert_array_equal(np.asarray(found[name]), value, err_msg=name, strict=True)
