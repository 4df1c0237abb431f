"""Optimizers over trees of weights, with PyTorch's formulas and defaults."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._trace import Operand
from .._trace.binding import broadcast_layouts
from .._trace.collectives import all_reduce
from .._trace.dtypes import is_half
from .._trace.functions import subroutine
from .._trace.groups import Group
from .._trace.layouts import shared
from .._trace.reductions import squares
from .._trace.trees import Tree, flatten, leaves_like, map_leaves, unflatten
from ._pieces import widened


def _zeros(weights: Tree) -> Tree:
    return map_leaves(
        lambda x: np.zeros(x.shape, np.float32 if is_half(x.dtype) else x.dtype), weights
    )


def _update(
    rule: Callable[..., tuple[Operand, ...]], weights: Tree, gradients: Tree, **slots: Tree
) -> tuple[Tree, dict[str, Tree]]:
    """Applies `rule`, which takes and returns a weight and its slots, to every weight."""
    old, structure = flatten(weights)
    trees = {"gradients": gradients, **slots}
    others = [leaves_like(weights, tree, name) for name, tree in trees.items()]

    @subroutine
    def update(weight: Operand, *rest: Operand) -> list[Operand]:
        if weight.dtype.kind == "c":
            parts = (rule(*map(part, (weight, *rest))) for part in (np.real, np.imag))
            changed, *kept = (real + 1j * imag for real, imag in zip(*parts, strict=True))
        else:
            changed, *kept = rule(widened(weight), *map(widened, rest))
        return [changed.astype(weight.dtype), *kept]

    new = [update(*leaves) for leaves in zip(old, *others, strict=True)]
    return unflatten(structure, (leaves[0] for leaves in new)), {
        name: unflatten(structure, (leaves[n] for leaves in new)) for n, name in enumerate(slots, 1)
    }


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent. `decay` adds that share of a weight to its gradient."""

    rate: float
    momentum: float = 0
    decay: float = 0

    def init(self, weights: Tree) -> dict[str, Tree]:
        """Returns the first state, on the host."""
        return {"velocity": _zeros(weights)} if self.momentum else {}

    def marks(self, weights: Tree) -> dict[str, Tree]:
        """Returns the state's annotations, given those of the weights."""
        return {"velocity": weights} if self.momentum else {}

    def update(
        self, weights: Tree, gradients: Tree, state: dict[str, Tree], *, rate: Operand = None
    ) -> tuple[Tree, dict[str, Tree]]:
        """Returns the next weights and state. `rate` may be traced, for a schedule."""
        rate = self.rate if rate is None else rate

        def rule(weight: Operand, step: Operand, *velocity: Operand) -> tuple[Operand, ...]:
            step = step + self.decay * weight if self.decay else step
            step = self.momentum * velocity[0] + step if self.momentum else step
            return weight - rate * step, step

        return _update(rule, weights, gradients, **state)


@dataclass(frozen=True)
class Adam:
    """Adam, with the methods of `SGD`. `decay` shrinks the weights as AdamW does."""

    rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    decay: float = 0

    def init(self, weights: Tree) -> dict[str, Tree]:
        return {"steps": np.int64(0), "mean": _zeros(weights), "square": _zeros(weights)}

    def marks(self, weights: Tree) -> dict[str, Tree]:
        return {"steps": shared(), "mean": weights, "square": weights}

    def update(
        self, weights: Tree, gradients: Tree, state: dict[str, Tree], *, rate: Operand = None
    ) -> tuple[Tree, dict[str, Tree]]:
        rate = self.rate if rate is None else rate
        first, second = self.betas
        steps = state["steps"] + 1
        # In f64, since 1 - 0.999 has only four digits in f32.
        factors = rate / (1 - first**steps), 1 / np.sqrt(1 - second**steps)

        def rule(weight: Operand, slope: Operand, *moments: Operand) -> tuple[Operand, ...]:
            size, unbias = (x.astype(weight.dtype) for x in factors)
            mean = first * moments[0] + (1 - first) * slope
            square = second * moments[1] + (1 - second) * slope * slope
            weight = weight * (1 - rate * self.decay) if self.decay else weight
            return weight - size * mean / (np.sqrt(square) * unbias + self.epsilon), mean, square

        weights, slots = _update(
            rule, weights, gradients, mean=state["mean"], square=state["square"]
        )
        return weights, {"steps": steps, **slots}


def clip_by_norm(gradients: Tree, limit: Operand, marks: Tree) -> Tree:
    """Scales all gradients so that their joint 2-norm is at most `limit`.

    `marks` are the weights' annotations, which say whose pieces on other replicas count too.
    """
    totals: dict[tuple[Group, ...], Operand] = {}
    for part in broadcast_layouts(marks, gradients, "gradients"):
        cuts = tuple(cut.over for cut in part.layout.cuts)
        for x in map(widened, flatten(part.tree)[0]):
            totals[cuts] = totals.get(cuts, 0) + squares(x).sum()
    for cuts in totals:
        for group in cuts:
            totals[cuts] = all_reduce(totals[cuts], over=group)
    factor = np.minimum(limit / (np.sqrt(sum(totals.values())) + 1e-6), 1)
    return map_leaves(lambda x: (x * factor).astype(x.dtype), gradients)
