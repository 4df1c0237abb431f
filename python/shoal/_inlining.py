"""Inlines a jitted function: its options and annotations hold, or the call is refused."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from ._trace import Argument, Layout, Location, Result, Traced, constant
from ._trace.axes import one_axis
from ._trace.binding import annotate_arguments, annotate_results, leaves
from ._trace.groups import Group
from ._trace.locations import blame, here
from ._trace.scope import current
from ._trace.sharing import infer_sharing
from ._trace.trees import Tree, unflatten

# These only make a program stricter, so the outer one takes them on.
_INHERITED = ("deterministic", "check_shared")
# These would change the results of the rest of the outer program too. Each has its default.
_BINDING = {"wire": "f32", "tf32": False, "optimize": True}


class _Annotation(NamedTuple):
    """An annotation of an inner function, on a value of the outer one."""

    subject: str
    value: Traced
    layout: Layout
    location: Location

    def refusal(self, kind: str, problem: str) -> Exception:
        message = (
            f"{self.subject} is annotated as {kind}, but {problem}; give the outer shoal.jit the "
            "same annotation, or call the function's `__wrapped__`, which has none"
        )
        return blame(TypeError(message), self.location)

    @property
    def cuts(self) -> Hashable:
        return _cuts(self.value, self.layout)


def _cuts(value: Traced, layout: Layout) -> Hashable:
    """Returns the cuts of a layout, spelled so that those with the same pieces are equal."""
    cuts = layout.cuts if value.shape else ()
    return tuple((one_axis(x.dim, value.ndim), x.over.members()) for x in cuts)


def _is_within(inner: Group, outer: Group | None) -> bool:
    owners = {m: n for n, members in enumerate(outer.members() if outer else ()) for m in members}
    return all(len({owners.get(m, ~m) for m in members}) == 1 for members in inner.members())


class Outer:
    """The jitted function that is being traced, with what the ones that it calls ask of it."""

    def __init__(self, options: dict[str, Any], layouts: Sequence[tuple[Traced, Layout]]) -> None:
        self._options = options
        self._layouts = {x.name: layout for x, layout in layouts}
        self._arguments = layouts
        self._taken: list[_Annotation] = []
        self._given: list[_Annotation] = []

    @contextmanager
    def tracing(self) -> Iterator[None]:
        token = _outer.set((self, current().trace))
        try:
            yield
        finally:
            _outer.reset(token)

    def adopt(self, name: str, options: Mapping[str, Any]) -> None:
        """Takes on the options of the inner function `name`."""
        wanted = {key: options[key] for key in _BINDING if key in options}
        if "replicas" in options or "devices" in options:
            wanted["replicas"] = options.get("replicas") or len(options["devices"])
        for key, value in wanted.items():
            if (own := self._options.get(key, _BINDING.get(key))) != value:
                raise ValueError(
                    f"{name} has {key}={value!r}, but is called in a program with {key}={own!r}; "
                    "give both shoal.jit calls the same, or only the outer one"
                )
        self._options |= {key: True for key in _INHERITED if options.get(key)}

    def record(self, name: str, taken: Sequence[Result], given: Sequence[Result]) -> None:
        """Notes the annotations on the arguments and results of one call of `name`."""
        for kept, kind, values in ((self._taken, "argument ", taken), (self._given, "", given)):
            kept += [
                _Annotation(f"{kind}'{x.name}' of {name}", constant(x.value), x.layout, here())
                for x in values
                if x.layout.shared or x.layout.cuts
            ]

    def check(self, results: Sequence[Result]) -> None:
        """Refuses annotations that do not hold. Only now is it known what each loop carries."""
        shared = [x for x in (*self._taken, *self._given) if x.layout.shared]
        if shared:
            found = infer_sharing(current().trace, self._layouts, (x.value.name for x in shared))
            for x in shared:
                if x.layout.shared and not _is_within(x.layout.shared, found[x.value.name]):
                    raise x.refusal("shared", "the replicas may hold different values of it")
        taken, given = ([x for x in kept if x.cuts] for kept in (self._taken, self._given))
        if not taken and not given:
            return
        # On the host, a split value is whole. Here it is a piece, so both ends must say so.
        sources = {(x.name, _cuts(x, layout)) for x, layout in self._arguments}
        sources |= {(x.value.name, x.cuts) for x in given}
        for x in taken:
            if (x.value.name, x.cuts) not in sources:
                raise x.refusal("split", "it does not come straight from an argument split so")
        returned = [(constant(x.value), x.layout) for x in results]
        uses = {(x.name, _cuts(x, layout)) for x, layout in returned}
        uses |= {(x.value.name, x.cuts) for x in taken}
        for x in given:
            if (x.value.name, x.cuts) not in uses:
                raise x.refusal("split", "it does not go straight to a result split so")


_outer: ContextVar[tuple[Outer, object] | None] = ContextVar("outer", default=None)


def inline(
    function: Callable[..., Tree],
    bound: inspect.BoundArguments,
    inputs: Tree,
    outputs: Tree,
    options: Mapping[str, Any],
) -> Tree:
    """Calls a jitted function's body as a part of the function that is being traced."""
    outer, trace = _outer.get() or (None, None)
    if outer is None or trace is not current().trace:
        return function(*bound.args, **bound.kwargs)
    name = getattr(function, "__name__", "a jitted function")
    outer.adopt(name, options)
    if inputs is None and outputs is None:
        return function(*bound.args, **bound.kwargs)
    annotated = annotate_arguments(bound.signature, inputs, bound.args, bound.kwargs)
    taken = [
        Result(x.path, replace(constant(x.tree)), x.layout)
        for part in annotated
        for x in leaves(part)
        if x.layout != Layout()
    ]
    arguments = [Argument(x.name, x.value.shape, x.value.dtype, x.layout) for x in taken]
    structure, given = annotate_results(
        function(*bound.args, **bound.kwargs), outputs, annotated, arguments
    )
    outer.record(name, taken, given)
    return unflatten(structure, (x.value for x in given))
