// The passes that take a program in, and check it.

#ifndef SHOAL_TRANSFORMS_CHECK_PASSES_TD
#define SHOAL_TRANSFORMS_CHECK_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConfigurePass : Pass<"shoal-configure", "::mlir::ModuleOp"> {
  let summary = "Records the replica count and the transport's extensions";
  let description = [{
    Sets `shoal.replicas` and `nccl.extensions`, which later passes read, and
    checks every group and shape against the count. A count that the module
    already has must agree, and extensions that it already has must be offered.
  }];
  let options = [
    Option<"replicas", "replicas", "int64_t", "0", "The count, or 0 for the module's own">,
    Option<"extensions", "extensions", "std::string", "\"none\"",
           "What the transport does beyond NCCL, separated by commas">,
  ];
  let dependentDialects = ["::mlir::nccl::NcclDialect"];
}

def InlinePass : Pass<"shoal-inline", "::mlir::ModuleOp"> {
  let summary = "Leaves only the entry function, with every call inlined";
  let description = [{
    A call of a function with no body becomes `shoal.invoke`. Recursion, and a
    program past the limits on nesting and size, are errors. Inlined ops remember
    their call sites. The callees of the gradient ops stay, for `shoal-grad`.
  }];
  let dependentDialects = ["::mlir::shoal::ShoalDialect"];
  let options = [Option<"entry", "entry", "std::string", "\"main\"", "The entry function">];
}

def CheckPass : Pass<"shoal-check", "::mlir::func::FuncOp"> {
  let summary = "Rejects ops and types that have no lowering";
  let description = [{
    Needs an inlined function, and changes nothing. Later passes rely on static
    shapes, known element types and structured control flow.
  }];
}

def CompleteSignaturePass : Pass<"shoal-complete-signature", "::mlir::func::FuncOp"> {
  let summary = "Makes every argument and result a tensor with its own layout";
  let description = [{
    Needs `shoal.replicas`, and a function that `shoal-check` accepts and that has no
    gradient ops left. A scalar becomes a 0-D tensor, and the result that is some
    state's next value takes that state's layout. A result that serves two arguments, or
    declares another layout than its state, is an error. The padding of split state is
    set to zero at the end of each step.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::complex::ComplexDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::shoal::ShoalDialect", "::mlir::tensor::TensorDialect"];
}

#endif // SHOAL_TRANSFORMS_CHECK_PASSES_TD
