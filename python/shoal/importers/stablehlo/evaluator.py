"""Runs a region on traced values, by one rule for each op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal._trace import Traced, cast, located
from shoal._trace.dispatch import Registry

from .graph import Op, Region, Value
from .views import View

# A rule takes the evaluator, the op and a view of each operand, and returns a result or a list of
# them, each a traced value or a view.
RULES = Registry[str, Callable[..., Any]]()
rule = RULES.register


@dataclass
class Evaluator:
    # The process grid. Process (r, p) is Shoal's replica `r * partitions + p`.
    replicas: int
    partitions: int
    # Whether large constants go into the text too, and not into hidden arguments.
    is_self_contained: bool
    values: dict[Value, View] = field(default_factory=dict)

    def run(self, region: Region, arguments: Sequence[Traced | View]) -> list[View]:
        self.values.update(zip(region.arguments, map(View.of, arguments), strict=True))
        for op in region.ops:
            with located(op.location):
                made = RULES[op.name](self, op, *(self.values[x] for x in op.operands))
            results = made if isinstance(made, list) else [made]
            self.values.update(zip(op.results, map(View.of, results), strict=True))
        return [self.values[x] for x in region.results]

    def call(self, region: Region, *scalars: Traced) -> list[Traced]:
        """Runs a reducer or a comparator, whose types may be wider than those of `scalars`."""
        widened = [cast(x, to.dtype) for x, to in zip(scalars, region.arguments, strict=True)]
        return [x.value for x in self.run(region, widened)]


_KINDS = {"add": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}
# The reducers that round, whose totals are kept in f32 for f16 and bf16.
ROUNDING: dict[str | None, np.ufunc] = {"add": np.add, "mul": np.multiply}


def kind_of(op: Op) -> str | None:
    """Returns the kind of collective that computes what the op's reducer does, if there is one."""
    reducer = op.regions[0]
    last = reducer.results[0].producer
    if last is None or len(reducer.results) > 1 or set(last.operands) != set(reducer.arguments):
        return None
    kind = last.name if last.name in ("and", "or") else _KINDS.get(last.name)
    if last.dtype.kind == "b" and kind:
        return "or" if kind in ("add", "max", "or") else "and"
    return None if last.dtype.kind == "c" and kind != "add" else kind
