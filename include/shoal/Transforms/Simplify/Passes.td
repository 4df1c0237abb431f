// The passes that make a program send less. Each needs an inlined function that
// has passed `shoal-check-equality`.

#ifndef SHOAL_TRANSFORMS_SIMPLIFY_PASSES_TD
#define SHOAL_TRANSFORMS_SIMPLIFY_PASSES_TD

include "mlir/Pass/PassBase.td"

class Shoal_SimplifyPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect", "::mlir::shoal::ShoalDialect",
    "::mlir::tensor::TensorDialect"];
}

def SimplifyPass : Shoal_SimplifyPass<"shoal-simplify"> {
  let summary = "Replaces collectives by fewer, smaller or no ones";
  let description = [{
    Needs a function that `shoal-check-equality` accepts, and leaves one.

    | Remark | Rewrite |
    |---|---|
    | `local` | A collective of equal values becomes local work. |
    | `scatter` | `all_reduce` then `slice` becomes `reduce_scatter`. |
    | `cancel` | `all_gather` then `slice` goes, as does the reverse on an equal value. |
    | `merge` | `all_reduce` along two axes of a grid becomes one. |
    | `sum` | A sum of reductions becomes the reduction of a sum. |
    | `hoist` | An `all_reduce` that a loop only accumulates moves after the loop. |
    | `narrow` | A widening cast moves after a collective that only moves data. |

    What was provably equal stays so. Groups should have their canonical spelling.
  }];
  let options = [Option<"deterministic", "deterministic", "bool", "false",
                        "Keep the order of float reductions">];
}

def SplitByHostsPass : Shoal_SimplifyPass<"shoal-split-by-hosts"> {
  let summary = "Reduces inside each host before reducing across hosts";
  let description = [{
    Needs `shoal.replicas`, and reads the target. Where the cost model predicts a gain,
    `all_reduce` becomes `reduce_scatter` inside each host, `all_reduce` of the pieces
    across hosts, and `all_gather` inside each host. That reassociates. Each host must
    hold as many members of a group, at the same ranks in every group.
  }];
}

def SendAsBf16Pass : Shoal_SimplifyPass<"shoal-send-as-bf16"> {
  let summary = "Rounds f32 to bf16 for `add` and `mean` reductions";
  let description = [{
    Needs `shoal.replicas`. Leaves each such reduction one op on bf16, between two
    casts, for `shoal-sum-in-f32` to take apart once equality is checked. A tensor of
    one element, such as a loss, stays f32: it would save nothing.
  }];
}

def SumInF32Pass : Shoal_SimplifyPass<"shoal-sum-in-f32"> {
  let summary = "Makes `add` and `mean` reductions of bf16 round only once";
  let description = [{
    Needs `shoal.replicas`. NCCL rounds at every hop. Unless the transport has
    `rank_order`, such a reduction becomes `all_to_all`, a local sum in f32, and
    `all_gather`.
  }];
}

#endif // SHOAL_TRANSFORMS_SIMPLIFY_PASSES_TD
