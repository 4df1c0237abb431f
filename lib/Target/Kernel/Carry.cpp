#include "Carry.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::shoal {

static auto getCarried(MutableArrayRef<Value> held) {
  return llvm::make_filter_range(held, [](Value v) { return !!v; });
}

void buildFor(ImplicitLocOpBuilder &b, Value begin, Value end, Value step,
              MutableArrayRef<Value> held, function_ref<void(Value)> build) {
  auto carried = getCarried(held);
  auto loop = scf::ForOp::create(
      b, begin, end, step, llvm::to_vector(carried),
      [&](OpBuilder &, Location, Value index, ValueRange values) {
        llvm::copy(values, carried.begin());
        build(index);
        scf::YieldOp::create(b, llvm::to_vector(carried));
      });
  llvm::copy(loop.getResults(), carried.begin());
}

void buildIf(ImplicitLocOpBuilder &b, Value condition,
             MutableArrayRef<Value> held, function_ref<void()> build) {
  auto carried = getCarried(held);
  SmallVector<Value> before(carried);
  auto branch = scf::IfOp::create(
      b, condition,
      [&](OpBuilder &, Location) {
        build();
        scf::YieldOp::create(b, llvm::to_vector(carried));
      },
      [&](OpBuilder &, Location) { scf::YieldOp::create(b, before); });
  llvm::copy(branch.getResults(), carried.begin());
}

} // namespace mlir::shoal
