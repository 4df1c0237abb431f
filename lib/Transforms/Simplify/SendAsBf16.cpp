#include "Transforms/Utils/HalfFloats.h"
#include "Transforms/Utils/Kernels.h"
#include "Transforms/Utils/TensorBuilder.h"
#include "shoal/Analysis/Remarks.h"
#include "shoal/Transforms/Simplify/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_SENDASBF16PASS
#include "shoal/Transforms/Simplify/Passes.h.inc"
namespace {

struct SendAsBf16Pass final : impl::SendAsBf16PassBase<SendAsBf16Pass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](Reduction op) {
      TensorBuilder builder(op);
      Type wide = builder.getF32Type(), narrow = builder.getBF16Type();
      if (!sendsSum(op, wide))
        return;
      if (op.getInput().getType().getNumElements() == 1)
        return remarkDeclined(op, "wire", "one element would save nothing");
      remarkMade(op, "wire", "sent as bf16, and summed in f32");
      carryAs(
          op, builder, narrow,
          [&](Value x) { return arith::TruncFOp::create(builder, narrow, x); },
          [&](Value x) { return arith::ExtFOp::create(builder, wide, x); });
    });
  }
};

} // namespace
} // namespace mlir::shoal
