"""Small models from ONNX's text form, and onnxruntime as their reference."""

import numpy as np
import onnx
import onnxruntime


def parse(graph, opset=18, functions="", **weights):
    opsets = f'"": {opset}, "ai.graphcore": 1, "local": 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]> g {graph} {functions}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in weights.items()
    )
    return model


def reference(model, **inputs):
    """Returns onnxruntime's outputs for a model or a path."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)
