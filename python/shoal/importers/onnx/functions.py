"""Inlining a model's own functions."""

from collections.abc import Iterable, Iterator

import onnx
from onnx import inliner

from shoal._native import Error


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yields the nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def _with_defaults(model: onnx.ModelProto) -> onnx.ModelProto:
    """Gives each call in the graph the default of every attribute that it leaves out."""
    filled = onnx.ModelProto()
    filled.CopyFrom(model)
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for node in all_nodes(filled.graph.node):
        given = {x.name for x in node.attribute}
        listed = defaults.get((node.domain, node.op_type, node.overload), ())
        node.attribute.extend(x for x in listed if x.name not in given)
    return filled


def inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX's inliner drops the defaults of attributes, so they are filled in level by level."""
    try:
        left = list(model.functions)
        while any(f.attribute_proto for f in left):
            called = {(x.domain, x.op_type) for f in left for x in all_nodes(f.node)}
            outermost = {(f.domain, f.name) for f in left} - called
            if not outermost:
                raise Error("cannot inline the model's functions: they call each other in a cycle")
            model = inliner.inline_selected_functions(_with_defaults(model), sorted(outermost))
            left = [f for f in left if (f.domain, f.name) in called]
        return inliner.inline_local_functions(model) if model.functions else model
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise Error(f"cannot inline the model's functions: {error}") from None
