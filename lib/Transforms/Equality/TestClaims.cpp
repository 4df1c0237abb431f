#include "Transforms/Utils/Asserts.h"
#include "Transforms/Utils/Kernels.h"
#include "shoal/Analysis/Equality.h"
#include "shoal/Analysis/Preconditions.h"
#include "shoal/Transforms/Equality/Passes.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_TESTCLAIMSPASS
#include "shoal/Transforms/Equality/Passes.h.inc"
namespace {

Value haveEqualBits(TensorBuilder &builder, Value a, Value b) {
  Type type = a.getType();
  if (isa<ComplexType>(type)) {
    Value real = haveEqualBits(builder, complex::ReOp::create(builder, a),
                               complex::ReOp::create(builder, b));
    Value imaginary = haveEqualBits(builder, complex::ImOp::create(builder, a),
                                    complex::ImOp::create(builder, b));
    return arith::AndIOp::create(builder, real, imaginary);
  }
  if (isa<FloatType>(type)) {
    Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
    a = arith::BitcastOp::create(builder, bits, a);
    b = arith::BitcastOp::create(builder, bits, b);
  }
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, a, b);
}

/// Returns the elements of a tensor, or a scalar, as a 1-D tensor.
Value flatten(TensorBuilder &builder, Value value) {
  if (auto tensor = dyn_cast<RankedTensorType>(value.getType()))
    return builder.reshape(value, tensor.getNumElements());
  if (!getRuntimeType(value.getType()))
    value = arith::ExtUIOp::create(builder, builder.getI64Type(), value);
  return tensor::FromElementsOp::create(builder, value);
}

void test(AssumeSharedOp claim, GroupAttr group) {
  TensorBuilder builder(claim);
  builder.setInsertionPointAfter(claim);
  // Without `vary`, the claim itself would let the broadcast be optimized away.
  Value own = VaryOp::create(builder, flatten(builder, claim), group);
  Value first = BroadcastOp::create(builder, own, builder.index(0), group);
  Value equal = builder.map(getShapedType(own).clone(builder.getI1Type()),
                            {own, first}, [&](ValueRange pair) {
                              return haveEqualBits(builder, pair[0], pair[1]);
                            });
  createAssert(builder, equal, /*message=*/nullptr);
}

struct TestClaimsPass final : impl::TestClaimsPassBase<TestClaimsPass> {
  void runOnOperation() override {
    if (failed(requireReplicas(getOperation())) ||
        failed(requireTensorProgram(getOperation())))
      return signalPassFailure();
    Equality equality(getOperation());
    Partitions &partitions = equality.getPartitions();
    SmallVector<AssumeSharedOp> claims;
    getOperation().walk([&](AssumeSharedOp op) { claims.push_back(op); });
    for (AssumeSharedOp claim : claims) {
      Partition claimed = partitions.get(claim.getGroup());
      Partition tested = partitions.meet(claimed, equality.reaching(claim));
      if (tested != claimed)
        emitWarning(claim.getLoc())
            << "this claim is tested only within "
            << describe(partitions.getGroup(tested))
            << ", since the members of " << describe(claim.getGroup())
            << " may not reach it together";
      if (!partitions.refines(tested, equality.bitsOf(claim.getInput())))
        test(claim, partitions.getGroup(tested));
    }
  }
};

} // namespace
} // namespace mlir::shoal
