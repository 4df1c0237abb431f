// The passes that make gradients.

#ifndef SHOAL_TRANSFORMS_GRAD_PASSES_TD
#define SHOAL_TRANSFORMS_GRAD_PASSES_TD

include "mlir/Pass/PassBase.td"

def GradPass : Pass<"shoal-grad", "::mlir::ModuleOp"> {
  let summary = "Replaces each `shoal.grad` by a forward and a backward pass";
  let description = [{
    Needs the replica count, and functions that `shoal-check` accepts. The callees are brought
    into kernel form, inlined and erased, and inner gradients are made before
    outer ones. No `shoal.recompute`, `shoal.custom_grad` or
    `shoal.stop_gradient` is left. An op that has no derivative but lies between
    a `wrt` argument and the loss is an error, as is a loss that may differ
    between replicas.
  }];
}

#endif // SHOAL_TRANSFORMS_GRAD_PASSES_TD
