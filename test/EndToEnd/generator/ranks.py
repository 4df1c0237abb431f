"""Adds arithmetic on ranks, whose value on each replica the compiler can work out."""

import numpy as np

from .groups import everyone, pick_groups

OPERATORS = {
    "addi": np.add,
    "muli": np.multiply,
    "divui": np.floor_divide,
    "remui": np.mod,
    "andi": np.bitwise_and,
    "xori": np.bitwise_xor,
    "shrui": np.right_shift,
    "minsi": np.minimum,
}
PREDICATES = {"eq": np.equal, "ult": np.less, "sge": np.greater_equal}


def rank(block, groups):
    ranks = groups.apply(lambda ids: np.arange(len(ids)), np.arange(groups.replicas))
    return block.emit(f"shoal.rank over {groups}", "index", lambda: ranks)


def leader(block, groups):
    """The lowest replica of the group, from a table."""
    leaders = groups.apply(lambda ids: np.full_like(ids, ids.min()), np.arange(groups.replicas))
    type_ = f"tensor<{groups.replicas}xindex>"
    table = block.emit(
        f"arith.constant dense<{leaders.tolist()}> : {type_}", type_, lambda: leaders
    )
    id_ = rank(block, everyone(groups.replicas))
    return block.emit(f"tensor.extract {table}[{id_}] : {type_}", "index", np.take, table, id_)


def _number(block):
    rng = block.rng
    value = rank(block, pick_groups(rng, everyone(block.module.replicas), ragged=True))
    for _ in range(rng.randrange(3)):
        name = rng.choice(list(OPERATORS))
        takes_any = name not in ("divui", "remui", "shrui") and rng.random() < 0.3
        other = _number(block) if takes_any else block.constant(rng.randint(1, 3))
        text = f"arith.{name} {value}, {other} : index"
        value = block.emit(text, "index", OPERATORS[name], value, other)
    return value


def choose(block, x):
    """`x` on some replicas, and something else of its type on the others."""
    y, name = block.pick(x.type), block.rng.choice(list(PREDICATES))
    left, right = _number(block), block.constant(block.rng.randrange(3))
    text = f"arith.cmpi {name}, {left}, {right} : index"
    chosen = block.emit(text, "i1", PREDICATES[name], left, right)

    def meaning(takes, firsts, seconds):
        rows = seconds.copy()
        rows[takes] = firsts[takes]
        return rows

    return block.emit(f"arith.select {chosen}, {x}, {y} : {x.type}", x.type, meaning, chosen, x, y)
