"""A whole random program, with its inputs and the outputs that it must give."""

from dataclasses import dataclass

import numpy as np

from . import collectives, control, model
from .builder import Block, Module, Tensor, Value, commas
from .groups import everyone
from .layouts import Separate, Shared, Split, pick_layout

SHAPES = [(), (1,), (0,), (5,), (24,), (769,), (3, 7), (12, 24), (2, 0, 4), (6, 8, 9), (37, 48)]
ELEMENTS = [*model.DTYPES, "i32", "i32", "bf16", "bf16", "f32", "f32"]


@dataclass
class Port:
    """An argument or a result of the entry function."""

    value: Value
    layout: Separate | Shared | Split
    stream: bool = False
    # For state, the result that holds the next value.
    next: "Port | None" = None
    # A state's result need not repeat the layout of its argument.
    declares_layout: bool = True


class Program:
    """Each of its `parts` has its own arguments and results."""

    def __init__(self, rng, *, whole_numbers, replicas=None, parts=1):
        self.replicas = replicas or rng.choice([1, 2, 2, 3, 4, 4, 6, 6, 8])
        self.steps = rng.randint(1, 3)
        self._rng = rng
        self._module = Module(rng, self.replicas, whole_numbers=whole_numbers)
        self._body = Block(self._module, [], everyone(self.replicas), None)
        self._arguments, self._results = [], []
        for _ in range(parts):
            arguments = self._pick_arguments()
            self._body.seed = arguments[0].value
            self._body.values = [self._without_padding(port) for port in arguments[1:]]
            control.fill(self._body, rng.randint(2, 7))
            self._arguments += arguments
            self._results += self._pick_results(arguments)
        # The tensors of the last part's outermost block.
        self.values = self._body.values
        self.inputs = [self._sample(port) for port in self._arguments]
        self.add_results([])

    def add_results(self, pairs):
        """Also returns these pairs of a value and its layout."""
        self._results += [Port(value, layout) for value, layout in pairs]
        self.text = self._print()
        with np.errstate(all="ignore"):
            self.outputs = self._run_model()
        # If set, the outputs hold only for sums in rank order.
        self.rounded = self._module.rounded

    def _pick_arguments(self):
        rng, element = self._rng, self._rng.choice(ELEMENTS)
        layouts = [Separate(Tensor((), "i32"), self.replicas)]
        for _ in range(rng.randint(1, 2)):
            layout = pick_layout(rng, self.replicas, Tensor(rng.choice(SHAPES), element))
            layouts += [layout] * rng.randint(1, 3)
        return [Port(self._module.value(one.type), one, rng.random() < 0.25) for one in layouts]

    def _without_padding(self, port):
        """The compiler refuses a program in which an argument's padding reaches a result."""
        is_padded = isinstance(port.layout, Split) and port.layout.is_padded
        return port.layout.establish(self._body, port.value) if is_padded else port.value

    def _pick_results(self, arguments):
        rng, body = self._rng, self._body
        # The latest values keep most ops alive; older ones show whether they were overwritten.
        values = [*body.values[-2:], *rng.choices(body.values, k=rng.randint(1, 4))]
        results = [self._pick_result(value) for value in values]
        for argument in arguments[1:]:
            if not argument.stream and rng.random() < 0.6:
                argument.next = self._pick_next(argument.layout)
                results.append(argument.next)
                if rng.random() < 0.3:
                    results.append(Port(argument.next.value, argument.layout, rng.random() < 0.5))
        return rng.sample(results, len(results))

    def _pick_result(self, value):
        layout = pick_layout(self._rng, self.replicas, value.type)
        if not isinstance(layout, Separate):
            for cut in layout.cuts if isinstance(layout, Split) else []:
                value = collectives.slice_(self._body, value, cut)
            value = layout.establish(self._body, value)
        return Port(value, layout, self._rng.random() < 0.3)

    def _pick_next(self, layout):
        """Either an argument of the same layout, which makes swaps, or something computed."""
        if self._rng.random() < 0.4:
            value = self._rng.choice([p.value for p in self._arguments if p.layout is layout])
        else:
            value = layout.establish(self._body, self._body.pick(layout.type))
        return Port(value, layout, declares_layout=self._rng.random() < 0.5)

    def _declare(self, port):
        attributes = list(port.layout.attributes) if port.declares_layout else []
        if port.stream:
            attributes.append("shoal.stream")
        if port.next:
            position = next(i for i, result in enumerate(self._results) if result is port.next)
            attributes.append(f"shoal.next = {position}")
        return f"{port.value.type} {{{commas(attributes)}}}" if attributes else port.value.type

    def _print(self):
        arguments = ",\n    ".join(f"{p.value}: {self._declare(p)}" for p in self._arguments)
        results = ",\n    ".join(str(self._declare(port)) for port in self._results)
        body = self._body.text("return", [port.value for port in self._results])
        main = f"func.func @main(\n    {arguments}) -> (\n    {results}) {body}"
        return "\n\n".join([*self._module.functions, main]) + "\n"

    def _sample(self, port):
        steps = [self.steps] if port.stream else []
        return self._module.sample((*steps, *port.layout.host_shape), port.value.type.element)

    def _run_model(self):
        state, history = {}, []
        for step in range(self.steps):
            arguments = {
                port.value: port.layout.to_replicas(host[step, ...] if port.stream else host)
                for port, host in zip(self._arguments, self.inputs, strict=True)
            }
            values = [port.value for port in self._results]
            rows = dict(zip(values, self._body.run({}, arguments | state, values), strict=True))
            state = {port.value: rows[port.next.value] for port in self._arguments if port.next}
            history.append([port.layout.to_host(rows[port.value]) for port in self._results])
        return [
            np.stack(steps) if port.stream else steps[-1]
            for port, steps in zip(self._results, zip(*history, strict=True), strict=True)
        ]
