"""How an argument or a result lies on the replicas, and how that looks on the host."""

import math

import numpy as np

from . import collectives, model
from .builder import commas
from .groups import consecutive, divisors, everyone, orthogonal, pick_groups


class Shared:
    """Equal within each group."""

    def __init__(self, type_, groups):
        self.type = type_
        self.groups = groups
        self.attributes = [f"shoal.shared = #shoal.group{groups}"]
        self.host_shape = (len(groups.lists), *type_.shape)[len(groups.lists) == 1 :]

    def to_replicas(self, host):
        lists = self.groups.lists
        owners = {replica: number for number, group in enumerate(lists) for replica in group}
        entries = host.reshape(len(lists), *self.type.shape)
        return entries[[owners[replica] for replica in sorted(owners)]]

    def to_host(self, rows):
        return rows[[group[0] for group in self.groups.lists]].reshape(self.host_shape)

    def establish(self, block, x):
        """Makes from `x` a value that has this layout."""
        return collectives.equalize(block, x, self.groups)


class Separate:
    """A value of its own on each replica."""

    def __init__(self, type_, replicas):
        self.type = type_
        self.attributes = []
        self.host_shape = (replicas, *type_.shape)

    def to_replicas(self, host):
        return host

    def to_host(self, rows):
        return rows

    def establish(self, _block, x):
        return x


class Split:
    """Pieces of one whole tensor. Each cut is a pair of groups and a dimension."""

    def __init__(self, whole, cuts):
        self.cuts = cuts
        self.host_shape = whole.shape
        self.replicas = cuts[0][0].replicas
        # The shape before each cut, and after the last.
        self.shapes = [whole.shape]
        for groups, dim in cuts:
            shape = list(self.shapes[-1])
            shape[dim] = math.ceil(shape[dim] / groups.size)
            self.shapes.append(tuple(shape))
        self.type = whole.with_shape(self.shapes[-1])
        texts = (f"#shoal.cut<dim {dim} of {whole.shape[dim]} over {over}>" for over, dim in cuts)
        self.attributes = [f"shoal.split = [{commas(texts)}]"]
        self.is_padded = any(whole.shape[dim] % groups.size for groups, dim in cuts)

    def _joins(self):
        return reversed(list(zip(self.cuts, self.shapes, strict=False)))

    def to_replicas(self, host):
        rows = np.stack([host] * self.replicas)
        for groups, dim in self.cuts:
            rows = groups.apply(lambda members, dim=dim: model.slice_(members, dim), rows)
        return rows

    def to_host(self, rows):
        for (groups, dim), shape in self._joins():
            rows = groups.apply(lambda m, d=dim, s=shape: model.all_gather(m, d, s), rows)
        return rows[0]

    def establish(self, block, x):
        """The zeros that `shoal.slice` adds are numbers, which a program may compute with."""
        for cut, shape in self._joins():
            x = collectives.gather_to(block, x, cut, shape)
        x = collectives.equalize(block, x, everyone(self.replicas))
        for cut in self.cuts:
            x = collectives.slice_(block, x, cut)
        return x


def pick_layout(rng, replicas, type_):
    """Picks a layout for tensors of that type; a split one is for pieces of it."""
    roll, dims = rng.random(), range(len(type_.shape))
    if roll < 0.2:
        return Shared(type_, pick_groups(rng, everyone(replicas), ragged=True))
    if roll < 0.28 and len(dims) > 1:
        size = rng.choice(divisors(replicas))
        grid = [consecutive(replicas, size), orthogonal(replicas, replicas // size)]
        return Split(type_, list(zip(grid, rng.sample(dims, 2), strict=True)))
    if roll < 0.4 and dims:
        groups = pick_groups(rng, everyone(replicas), ragged=False)
        return Split(type_, [(groups, rng.choice(dims))])
    return Separate(type_, replicas)
