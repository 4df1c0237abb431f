"""The forms that a program's file may take, and the limits on what it holds."""

import json
import subprocess

import numpy as np
import pytest

SUM = """func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  // A comment, with brackets that never close: ((({{{<<< "
  %y = shoal.all_reduce add %x : tensor<2xi32>
  return %y : tensor<2xi32>
}
"""
X = np.array([[1, 2], [30, 40]], np.int32)
TOTAL = [[31, 42], [31, 42]]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_text_as_windows_saves_it(tools, encoding, newline):
    path = tools.folder / "windows.mlir"
    path.write_text(SUM, encoding=encoding, newline=newline)
    for program in (path, tools.lower(path, "replicas=2")):
        assert tools.run(program, [X], "--replicas", 2).outputs[0].tolist() == TOTAL


def test_bytecode(tools):
    path = tools.folder / "program.mlirbc"
    tools.call("shoal-opt", tools.source(SUM), "--emit-bytecode", "-o", path)
    assert tools.run(path, [X], "--replicas", 2).outputs[0].tolist() == TOTAL

    path.write_bytes(path.read_bytes()[:-20])
    assert "program.mlirbc" in tools.error(path, [X], "--replicas", 2)


def test_a_missing_or_empty_file(tools):
    assert "cannot read" in tools.error(tools.folder / "absent.mlir", [], "--replicas", 2)
    assert "expected a function @main with a body" in tools.error("", [], "--replicas", 2)


def nested_loops(depth):
    loops = "".join(f"scf.for %i{n} = %one to %two step %one {{\n" for n in range(depth))
    return (
        "func.func @main() {\n%one = arith.constant 1 : index\n%two = arith.constant 2 : index\n"
        f"{loops}{'}' * depth}\nreturn\n}}"
    )


def test_nesting_has_a_limit(tools):
    tools.run(nested_loops(120), [], "--replicas", 1, results=0)
    message = tools.error(nested_loops(200), [], "--replicas", 1, results=0)
    assert "program.mlir:132:1" in message
    assert "nested at most 128 deep" in message


@pytest.mark.parametrize("opening", ["[", "tuple<", "{a = "])
@pytest.mark.parametrize("tool", ["shoal-opt", "shoal-compile"])
def test_brackets_that_would_overflow_the_parser(tools, tool, opening):
    path = tools.source("\nmodule attributes {a.b = " + opening * 1_000_000)
    message = tools.call(tool, path, status=1).stderr
    assert "program.mlir:2:" in message
    assert "nested at most 256 deep" in message


def test_calls_that_would_inline_to_billions_of_ops(tools):
    text = "func.func @f0() { return }\n"
    for n in range(1, 40):
        text += f"func.func @f{n}() {{ {f'call @f{n - 1}() : () -> () ' * 2} return }}\n"
    message = tools.error(text, [], "--replicas", 1, "--entry", "f39", results=0)
    assert "at most 2000000 ops once calls are inlined" in message


def test_an_error_in_a_callee_names_the_call_too(tools):
    text = """func.func @inner() {
      %r = shoal.rank over <consecutive 3>
      return
    }
    func.func @main() {
      call @inner() : () -> ()
      return
    }"""
    message = tools.error(text, [], "--replicas", 4, results=0)
    assert "program.mlir:2:12: error:" in message
    assert "program.mlir:6:7: note: called from" in message


def test_the_language_server_knows_the_dialect(tools):
    document = {"uri": "file:///a.mlir", "languageId": "mlir", "version": 1}
    document["text"] = SUM.replace("add %x", "add %x over <consecutive 0>")
    requests = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **request}) for request in requests]
    done = subprocess.run(
        [tools.programs / "shoal-lsp-server"],
        input="".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies),
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert "expected a group size from 1" in done.stdout
