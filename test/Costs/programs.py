"""Programs, and a target whose round figures let a test work out times by hand."""

import json

# A call of B bytes on 2 replicas takes 10 + B / 1,000 us, and a kernel 1 us for 1,000 bytes.
LINE = [[1, 10.001], [1_000_000_000, 1_000_010]]
ROUND = {
    "format": 1,
    "base": "h100",
    "name": "round",
    "memory_bytes": 100_000,
    "compute": {"kernel_us": 0, "memory_gbps": [[1, 1]], "matmul_gflops": {"f32": 0.001}},
    "transports": {"nccl": {"calls": {"all_reduce": {"2": LINE}, "all_gather": {"2": LINE}}}},
}

T = "tensor<1000xf32>"
SUM = f"""
func.func @main(%x: {T}) -> {T} {{
  %y = shoal.all_reduce add %x : {T}
  return %y : {T}
}}"""

STEP = """
!t = tensor<16x16xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %zero = arith.constant dense<0.0> : !t
  %h = linalg.matmul ins(%x, %w : !t, !t) outs(%zero : !t) -> !t
  %sum = shoal.all_reduce add %h : !t
  %y = math.tanh %sum : !t
  return %y : !t
}"""


def one_call(op, size, replicas, over="all"):
    """A program of one call on f16, whose larger buffer has `size` bytes."""
    whole, piece = (f"tensor<{size // 2 // k}xf16>" for k in (1, replicas))
    given, made, words = {
        "all_reduce": (whole, whole, "add %x"),
        "reduce_scatter": (whole, piece, "add %x"),
        "all_gather": (piece, whole, "%x"),
        "all_to_all": (whole, whole, "%x split 0 concat 0"),
    }[op]
    types = given if op == "all_reduce" else f"{given} -> {made}"
    return f"""
    func.func @main(%x: {given}) -> {made} {{
      %y = shoal.{op} {words} over <{over}> : {types}
      return %y : {made}
    }}"""


def write_target(tools, target):
    path = tools.folder / "target.json"
    path.write_text(target if isinstance(target, str) else json.dumps(target))
    return path


def predict(tools, program, target=ROUND, options="replicas=2"):
    """Returns the report, without making code."""
    name = target if isinstance(target, str) else write_target(tools, target)
    tools.lower(program, f"target={name} report=report.json {options}")
    return json.loads((tools.folder / "report.json").read_text())
