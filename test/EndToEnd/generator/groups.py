"""Ways to split the replicas into groups."""

import json
import math
import re
from dataclasses import dataclass

import numpy as np


@dataclass
class Groups:
    text: str
    # Each group's replicas in rank order; the groups in order of their lowest replica.
    lists: list[list[int]]

    def __str__(self):
        return f"<{self.text}>"

    @property
    def replicas(self):
        return sum(map(len, self.lists))

    @property
    def size(self):
        """The size of the smallest group."""
        return min(map(len, self.lists))

    def lies_within(self, outer):
        return all(any(set(mine) <= set(theirs) for theirs in outer.lists) for mine in self.lists)

    def apply(self, function, *operands):
        """Calls `function` on each group's rows, and returns its rows in replica order."""
        rows = [function(*(operand[group] for operand in operands)) for group in self.lists]
        return np.concatenate(rows)[np.argsort(np.concatenate(self.lists))]


def strided(text, replicas, stride, size):
    leaders = [replica for replica in range(replicas) if replica // stride % size == 0]
    return Groups(text, [[leader + rank * stride for rank in range(size)] for leader in leaders])


def everyone(replicas):
    return strided("all", replicas, 1, replicas)


def alone(replicas):
    return strided("none", replicas, 1, 1)


def consecutive(replicas, size):
    return strided(f"consecutive {size}", replicas, 1, size)


def orthogonal(replicas, size):
    return strided(f"orthogonal {size}", replicas, replicas // size, size)


def parse(text, replicas):
    """Reads what stands between the angle brackets of a group attribute."""
    if text.startswith("["):
        return Groups(text, sorted(json.loads(text), key=min))
    form, *numbers = re.findall(r"^\w+|\d+", text)
    if form == "stride":
        return strided(text, replicas, *map(int, numbers))
    forms = {"all": everyone, "none": alone, "consecutive": consecutive, "orthogonal": orthogonal}
    return forms[form](replicas, *map(int, numbers))


def divisors(number):
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def pick_groups(rng, within, *, ragged):
    """Picks groups that cross no border of `within`, and differ in size only if `ragged`."""
    replicas = within.replicas
    size = rng.choice(divisors(math.gcd(*map(len, within.lists)))[1:] or [1])
    stride = rng.choice(divisors(replicas // size))
    named = rng.choice(
        [
            everyone(replicas),
            consecutive(replicas, size),
            orthogonal(replicas, size),
            strided(f"stride {stride}, size {size}", replicas, stride, size),
        ]
    )
    if rng.random() < 0.04:
        return alone(replicas)
    if named.lies_within(within) and rng.random() < 0.7:
        return named
    lists = []
    for outer in within.lists:
        rest = rng.sample(outer, len(outer))
        while rest:
            count = rng.randint(1, len(rest) + 1) if ragged else size
            lists.append(rest[:count])
            rest = rest[count:]
    return Groups(str(lists), sorted(lists, key=min))
