// The passes that leave only the collectives that a target has.

#ifndef SHOAL_TRANSFORMS_COLLECTIVES_PASSES_TD
#define SHOAL_TRANSFORMS_COLLECTIVES_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar Shoal_TensorDialects = [
  "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect",
  "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

def LowerLocalOpsPass : Pass<"shoal-lower-local-ops", "::mlir::func::FuncOp"> {
  let summary = "Turns what sends nothing into upstream ops";
  let description = [{
    That is `shoal.slice`, `shoal.vary`, and collectives on empty tensors or in
    groups of one. A group of one with a root that is known only at run time
    keeps its call, which checks the root. Needs `shoal.replicas`.
  }];
  let dependentDialects = Shoal_TensorDialects;
}

def LegalizeKindsPass : Pass<"shoal-legalize-kinds", "::mlir::func::FuncOp"> {
  let summary = "Supplies the reductions that the transport lacks";
  let description = [{
    | Missing extension | What takes its place |
    |---|---|
    | `square_sum` | Square, then `add`. |
    | `keep_nan` | Integer `min` or `max` of keys that order as the floats do, with NaN at the winning end. |
    | `int16` | Widen to i32 and truncate the result. |
    | `rank_order`, for `mean` | `add`, and a division in the kernel after it. f16 is summed in f32: widened first, or folded as below if that is predicted to be faster. |
    | `bitwise`, or `rank_order` with `deterministic` | `all_to_all`, a local fold in rank order, and `all_gather`. Groups that differ in size fold one `broadcast` after another. |

    Needs `shoal.replicas`. It leaves only reductions that the transport has.
  }];
  let options = [Option<"deterministic", "deterministic", "bool", "false",
                        "Fold floats in rank order">];
  let dependentDialects = Shoal_TensorDialects;
}

def LegalizeLayoutsPass : Pass<"shoal-legalize-layouts", "::mlir::func::FuncOp"> {
  let summary = "Supplies padding and inner dimensions, if the transport lacks them";
  let description = [{
    Without the `cuts` extension, the pieces of `reduce_scatter`, `all_gather` and
    `all_to_all` must be whole and lie one after another. Other pieces are padded
    and transposed into that form before the call, or out of it afterwards.
    Needs `shoal.replicas`. Collectives on empty tensors stay as they are.
  }];
  let dependentDialects = Shoal_TensorDialects;
}

#endif // SHOAL_TRANSFORMS_COLLECTIVES_PASSES_TD
