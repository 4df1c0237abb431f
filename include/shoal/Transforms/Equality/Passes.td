// The passes that rest on knowing what is equal on which replicas. Each needs
// an inlined function and `shoal.replicas`.

#ifndef SHOAL_TRANSFORMS_EQUALITY_PASSES_TD
#define SHOAL_TRANSFORMS_EQUALITY_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar Shoal_EqualityDialects = [
  "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect",
  "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect", "::mlir::shoal::ShoalDialect",
  "::mlir::tensor::TensorDialect"];

def PrintEqualityPass : Pass<"shoal-print-equality", "::mlir::func::FuncOp"> {
  let summary = "Shows on each op where its results are equal";
  let description = [{
    Needs `shoal.replicas`, and only adds attributes. `equal` lists the groups for each
    result or returned value, and `equal_arguments` those for the arguments of the op's
    regions. Where float sums of separate groups may round differently, `equal_bits`
    lists the smaller groups whose bits agree anyway.
  }];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
}

def CheckEqualityPass : Pass<"shoal-check-equality", "::mlir::func::FuncOp"> {
  let summary = "Rejects programs that could hang or drift apart";
  let description = [{
    Needs `shoal.replicas` and an inlined function. The members of a collective's group
    must agree on its root, and on every branch and trip count around it. A result, or
    the next value of state, must be equal where its layout says. Changes nothing.
  }];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
}

def PinEqualityPass : Pass<"shoal-pin-equality", "::mlir::func::FuncOp"> {
  let summary = "Fixes the order of the float reductions that a check relies on";
  let description = [{
    Needs `shoal.replicas` and an inlined function. Checks as `shoal-check-equality`
    does. Where a check relies on separate groups reducing equal floats to equal bits,
    and the transport lacks `rank_order`, the reduction becomes `all_to_all`, a local
    fold in rank order, and `all_gather`.
  }];
  let dependentDialects = Shoal_EqualityDialects;
}

def TestClaimsPass : Pass<"shoal-test-claims", "::mlir::func::FuncOp"> {
  let summary = "Makes the program test each `shoal.assume_shared` as it runs";
  let description = [{
    Needs `shoal.replicas` and an inlined function. Each member compares its bits with
    those of its group's first member, and ends the run if they differ. Under a branch
    or loop that the group disagrees on, those that provably arrive together compare,
    and a warning says so.
  }];
  let dependentDialects = Shoal_EqualityDialects;
}

#endif // SHOAL_TRANSFORMS_EQUALITY_PASSES_TD
