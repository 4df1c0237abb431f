// What `shoal-grad` asks of an op.

#ifndef SHOAL_TRANSFORMS_GRAD_GRADINTERFACES_TD
#define SHOAL_TRANSFORMS_GRAD_GRADINTERFACES_TD

include "mlir/IR/OpBase.td"

def Shoal_Differentiable : OpInterface<"Differentiable"> {
  let cppNamespace = "::mlir::shoal";
  let description = "An op that has a derivative.";
  let methods = [
    InterfaceMethod<"Turns the results' cotangents into those of the values that the op reads.",
                    "::llvm::LogicalResult", "differentiate",
                    (ins "::mlir::shoal::Backward &":$backward)>,
  ];
}

#endif // SHOAL_TRANSFORMS_GRAD_GRADINTERFACES_TD
