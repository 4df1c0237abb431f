"""The onnx package's own node tests, for every operator that docs/guide/onnx.md lists.

The cases of one operator are compiled as one program, which is much faster than one by one.
"""

import re
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
import shoal
from onnx import compose, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from shoal.importers.onnx.operators import DEFINED_BY_OTHERS, OPERATORS

MANUAL = (Path(__file__).parents[2] / "docs/guide/onnx.md").read_text()
LISTED = re.findall(
    r"`(\w+)`", "".join(re.findall(r"^\|.*", MANUAL.split("## Operators")[1].split("\n#")[0], re.M))
)

# The cases that need something outside the manual's limits, and what their error must name.
REFUSALS = {
    r"cast.*(INT4|INT2|FLOAT4|FLOAT6|FLOAT8)": "the element type (u?int[24]|float[468]e)",
    r"equal_string": "the element type string",
    r"identity_(sequence|opt)|if_(seq|opt)": "(?i)sequence|optional",
    r"training_dropout(_default)?(_mask)?$": "dropping random elements",
}


def refusal(case):
    return next((error for names, error in REFUSALS.items() if re.search(names, case.name)), None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@cache
def cases_by_operator():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    found = defaultdict(list)
    for case in cases:
        if len(nodes := case.model.graph.node) == 1 and "_expanded" not in case.name:
            found[nodes[0].op_type].append(case)
    return found


def merged(cases, is_weight):
    """Returns one model for all cases, and its inputs. Those at some positions become weights."""
    graph, inputs = helper.make_graph([], "cases", [], []), []
    for case in cases:
        part = compose.add_prefix_graph(case.model.graph, f"{case.name}/")
        graph.MergeFrom(part)
        for position, value in enumerate(map(as_array, case.data_sets[0][0])):
            if is_weight(position):
                name = part.input[position].name
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            else:
                inputs.append(value)
    return helper.make_model(graph, opset_imports=cases[0].model.opset_import), inputs


def differences(case, outputs):
    for wanted in map(as_array, case.data_sets[0][1]):
        found = np.asarray(next(outputs))
        try:
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), f"got {found!r}"
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(found, wanted)
            else:
                # ONNX's own runner allows bfloat16 the same.
                rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
                np.testing.assert_allclose(
                    found.astype(float), wanted.astype(float), rtol, case.atol
                )
        except AssertionError as error:
            yield f"{case.name}: {error}"


def test_manual_lists_the_implemented_operators():
    implemented = [name for name in OPERATORS if not name.startswith("ai.graphcore.")]
    assert sorted(LISTED) == sorted([*implemented, *DEFINED_BY_OTHERS, "Constant"])


@pytest.mark.parametrize(
    "is_weight",
    [
        pytest.param(lambda position: False, id="inputs"),
        pytest.param(lambda position: True, id="folded"),
        pytest.param(lambda position: position > 0, id="first-traced", marks=pytest.mark.slow),
        pytest.param(lambda position: position == 0, id="first-known", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("operator", LISTED)
def test_operator_passes_its_node_tests(operator, is_weight):
    by_opset = defaultdict(list)
    for case in cases_by_operator()[operator]:
        if not refusal(case):
            by_opset[str(case.model.opset_import)].append(case)
    assert by_opset
    wrong = []
    for cases in by_opset.values():
        model, inputs = merged(cases, is_weight)
        returned = shoal.from_onnx(model)(*inputs)
        outputs = iter(returned if isinstance(returned, tuple) else [returned])
        wrong += [message for case in cases for message in differences(case, outputs)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("names", REFUSALS)
def test_cases_beyond_the_limits_are_refused(names):
    cases = [c for name in LISTED for c in cases_by_operator()[name] if re.search(names, c.name)]
    assert cases
    for case in cases:
        with pytest.raises(shoal.Error, match="not supported") as raised:
            shoal.from_onnx(case.model)(*map(as_array, case.data_sets[0][0]))
        raised.match(REFUSALS[names])
    pytest.xfail(f"{len(cases)} node tests are refused, with a clear error")
