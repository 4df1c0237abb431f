"""Operators that the standard defines by simpler ones."""

from collections.abc import Mapping
from dataclasses import replace

from onnx import helper, inliner

from .graph import Graph, Node
from .operators.registry import Tensor
from .reader import read_graph


def definition(node: Node, given: Mapping[str, Tensor]) -> Graph:
    """Returns a graph from the node's inputs to its outputs, for inputs like `given`."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in given.items()
    ]
    call = helper.make_node(node.operator, node.inputs, node.outputs)
    call.attribute.extend(helper.make_attribute(*pair) for pair in node.attributes.items())
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.outputs if name]
    model = helper.make_model(
        helper.make_graph([call], node.operator, declared, outputs),
        opset_imports=[helper.make_opsetid("", node.opset)],
    )
    wanted = [("", node.operator)]
    graph = read_graph(
        inliner.inline_selected_functions(model, wanted, inline_schema_functions=True)
    )
    if any(inner.operator == node.operator for inner in graph.nodes):
        raise ValueError(
            f"the onnx package defines no {node.operator} with these attributes and types"
        )
    return replace(graph, nodes=[replace(inner, location=node.location) for inner in graph.nodes])
