"""Loops, branches and barriers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._trace import Traced, cast
from shoal._trace.constants import as_scalar, as_tensor
from shoal._trace.control import cond, fori_loop, while_loop
from shoal._trace.dtypes import INT64, UINT64
from shoal._trace.gradients import barrier

from ..evaluator import Evaluator, rule
from ..graph import Op, Region, Value, known_integer, made_by
from ..views import View


def _counter(op: Op, changing: Sequence[int]) -> tuple[int, Value] | None:
    """Finds the carried value that counts up by one to a fixed bound, and that bound."""
    test, body = op.regions
    comparison = made_by(test.results[0], "compare")
    if not comparison or comparison["comparison_direction"] != "LT":
        return None
    counter, bound = comparison.operands
    if counter not in test.arguments or counter.dtype.kind not in "iu" or counter.dtype == UINT64:
        return None
    position = test.arguments.index(counter)
    step = made_by(body.results[position], "add")
    others = [x for x in step.operands if x is not body.arguments[position]] if step else []
    if len(others) != 1 or known_integer(others[0]) != 1:
        return None
    if bound in test.arguments:
        fixed = test.arguments.index(bound)
        return None if fixed in changing else (position, op.operands[fixed])
    is_fixed = known_integer(bound) is not None or bound.producer not in test.ops
    return (position, bound) if is_fixed else None


@rule("while")
def _while(evaluator: Evaluator, op: Op, *operands: View) -> list[Traced | View]:
    """A loop that counts becomes an `scf.for`, so that the host knows its trip count."""
    test, body = op.regions
    changing = [n for n, x in enumerate(body.results) if x is not body.arguments[n]]
    counted = _counter(op, changing)
    carried = [n for n in changing if not counted or n != counted[0]]

    def arguments(carry: Sequence[Traced], count: Traced | None = None) -> list[Traced | View]:
        given = dict(zip(carried, carry, strict=True))
        if counted and count is not None:
            given[counted[0]] = cast(cast(count, INT64), operands[counted[0]].dtype)
        return [given.get(n, x) for n, x in enumerate(operands)]

    def step(count: Traced | None, carry: Sequence[Traced]) -> list[Traced]:
        results = evaluator.run(body, arguments(carry, count))
        return [results[n].value for n in carried]

    # Integers may stay scalars of the host, if the body lets them.
    first = [operands[n].value for n in carried]
    first = [x if x.dtype.kind in "biu" else as_tensor(x) for x in first]
    if not counted:
        return arguments(
            while_loop(
                lambda carry: evaluator.run(test, arguments(carry))[0].value,
                lambda carry: step(None, carry),
                first,
            )
        )
    position, bound = counted
    known = known_integer(bound)
    start: Any = cast(operands[position].value, INT64)
    stop = cast(evaluator.values[bound].value if known is None else known, INT64)
    return arguments(fori_loop(start, stop, step, first), np.maximum(start, stop))


def _branch(evaluator: Evaluator, region: Region) -> list[Traced]:
    return [x.value for x in evaluator.run(region, [])]


@rule("if")
def _if(evaluator: Evaluator, op: Op, test: View) -> Any:
    first, second = op.regions
    return cond(test.value, lambda: _branch(evaluator, first), lambda: _branch(evaluator, second))


@rule("case")
def _case(evaluator: Evaluator, op: Op, index: View) -> Any:
    # As an unsigned number, a negative index is too large, and so takes the last branch too.
    number = as_scalar(cast(index.value, np.uint32))

    def choose(low: int, high: int) -> Any:
        if high - low == 1:
            return _branch(evaluator, op.regions[low])
        middle = (low + high) // 2
        return cond(number < middle, lambda: choose(low, middle), lambda: choose(middle, high))

    return choose(0, len(op.regions))


@rule("optimization_barrier")
def _optimization_barrier(_: Evaluator, op: Op, *operands: View) -> Any:
    return barrier([x.value for x in operands])
