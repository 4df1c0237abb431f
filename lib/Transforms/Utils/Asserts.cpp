#include "Transforms/Utils/Asserts.h"

#include "shoal/Runtime/Image/Builtins.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

void createAssert(TensorBuilder &builder, Value condition, StringAttr message) {
  Value yes = builder.scalar(builder.getI1Type(), -1);
  if (auto type = dyn_cast<RankedTensorType>(condition.getType())) {
    Value start = tensor::SplatOp::create(builder, yes, ArrayRef<int64_t>());
    auto all = linalg::ReduceOp::create(
        builder, condition, start, llvm::to_vector(llvm::seq(type.getRank())),
        [&](OpBuilder &, Location, ValueRange pair) {
          Value both = arith::AndIOp::create(builder, pair[0], pair[1]);
          linalg::YieldOp::create(builder, both);
        });
    condition = tensor::ExtractOp::create(builder, all.getResult(0), {});
  }
  scf::IfOp::create(builder, arith::XOrIOp::create(builder, condition, yes),
                    [&](OpBuilder &, Location) {
                      auto call = InvokeOp::create(builder, TypeRange(),
                                                   runtime::assertSymbol,
                                                   ValueRange(), ValueRange());
                      if (message)
                        call->setAttr(runtime::assertMessageName, message);
                      scf::YieldOp::create(builder);
                    });
}

} // namespace mlir::shoal
