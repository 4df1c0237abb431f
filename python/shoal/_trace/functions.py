"""Functions of the traced program, beside its entry."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from .constants import constant
from .generic import operand_list
from .scope import Callee, Scope, Value, current
from .value import Operand, Traced


def value_like(x: Traced, name: str, source: str) -> Traced:
    """Returns the value `name` of the current region, which has the type of `x`."""
    current().trace.sources[name] = source
    return Traced(name, x.shape, x.dtype, x.is_scalar, x.weak)


def new_argument(x: Traced) -> Traced:
    return value_like(x, current().trace.new_name(), x.name)


def type_list(values: Sequence[Value]) -> str:
    return f"({', '.join(x.type for x in values)})"


def typed_call(
    symbol: str, operands: Sequence[Value], results: Sequence[Value], detail: str = ""
) -> str:
    refs = ", ".join(x.ref for x in operands)
    return f"{symbol}({refs}){detail} : {type_list(operands)} -> {type_list(results)}"


def add_op(op: str, models: Sequence[Traced]) -> list[Traced]:
    """Builds an op whose results have the types of `models`, and come from those."""
    names = current().add(op, len(models))
    return [value_like(x, name, x.name) for x, name in zip(models, names, strict=True)]


def define(
    results: Sequence[Traced], *, variables: Sequence[Traced] = (), last: Sequence[Traced] = ()
) -> tuple[str, list[Value]]:
    """Ends the current function, and returns its symbol and the outer values that it uses.

    It takes `variables`, then those values, and then `last`.
    """
    scope = current()
    scope.add(f"return {operand_list(results)}", results=0)
    closure = list(scope.closure.values())
    callee = Callee(
        f"@shoal.callee{len(scope.trace.callees)}",
        {x.name: x.type for x in [*variables, *closure, *last]},
        [x.name for x in variables],
        type_list(results),
        scope,
    )
    scope.trace.callees.append(callee)
    return callee.symbol, closure


def subroutine(function: Callable[..., Sequence[Operand]]) -> Callable[..., list[Traced]]:
    """Traces `function`, which sends nothing, once for each list of types that it is called with.

    The compiler inlines the calls, so this only saves time.
    """
    known: dict[Hashable, tuple[str, list[Value], list[Traced]]] = {}

    def call(*operands: Operand) -> list[Traced]:
        values = list(map(constant, operands))
        key = tuple((x.type, x.dtype, x.weak) for x in values)
        if key not in known:
            with Scope(current().trace, is_function=True):
                arguments = list(map(new_argument, values))
                results = list(map(constant, function(*map(replace, arguments))))
                known[key] = *define(results, last=arguments), results
        symbol, closure, results = known[key]
        op = f"func.call {typed_call(symbol, [*closure, *values], results)}"
        names = current().add(op, len(results))
        return [value_like(x, name, op) for x, name in zip(results, names, strict=True)]

    return call
