"""The models' sizes and data. Each is a stack of layers, trained with Adam on a squared error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

REPLICAS = 2
RATE = 1e-4
HEADS = 4
# An array of any framework, or nested dicts and lists of them.
Tree = Any


@dataclass(frozen=True)
class Model:
    layers: int
    # That of the whole batch, which is split along its first axis unless the weights are.
    batch: tuple[int, ...]
    is_transformer: bool = False
    is_tensor_parallel: bool = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shapes of one layer's weights."""
        width = self.batch[-1]
        products = {"dense": (width, width)}
        if self.is_transformer:
            products = dict.fromkeys(("query", "key", "value", "mix"), (width, width))
            products |= {"up": (width, 4 * width), "down": (4 * width, width)}
        norms = ("scale1", "shift1", "scale2", "shift2") * self.is_transformer
        biases = {f"{name}_bias": shape[1:] for name, shape in products.items()}
        return {**products, **biases, **dict.fromkeys(norms, (width,))}

    def split_dim(self, name: str) -> int | None:
        """Returns the dimension along which a weight is split over the replicas."""
        if not self.is_tensor_parallel:
            return None
        if name.removesuffix("_bias") in ("query", "key", "value", "up"):
            return len(self.shapes()[name]) - 1
        return 0 if name in ("mix", "down") else None

    def data(self) -> tuple[Tree, Tree, Tree]:
        """Returns the first weights, the inputs and the targets."""
        rng = np.random.default_rng(0)

        def draw(name: str, shape: tuple[int, ...]) -> Tree:
            if len(shape) == 1:
                return np.full(shape, name.startswith("scale"), np.float32)
            return rng.standard_normal(shape, np.float32) * np.float32(shape[0] ** -0.5)

        shapes = self.shapes().items()
        weights = [{name: draw(name, shape) for name, shape in shapes} for _ in range(self.layers)]
        x, target = rng.standard_normal((2, *self.batch), np.float32)
        return weights, x, target


MODELS = {
    "wide": Model(8, (32 * REPLICAS, 1024)),
    "deep": Model(100, (32 * REPLICAS, 128)),
    "transformer": Model(4, (4 * REPLICAS, 128, 256), True),
    "tensor-parallel": Model(4, (4 * REPLICAS, 128, 256), True, True),
}
