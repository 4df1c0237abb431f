#include "Guards.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::shoal {

static bool mayOverflow(scf::ForOp loop, const KnownRanges &ranges) {
  ConstantIntRanges begin = ranges.get(loop.getLowerBound());
  ConstantIntRanges end = ranges.get(loop.getUpperBound());
  ConstantIntRanges step = ranges.get(loop.getStep());
  // Steps of one stop at the bound, and no run takes 2^63 of them.
  bool byOne = step.umax().isOne();
  bool counterWraps = false, spanWraps = false;
  if (loop.getUnsignedCmp()) {
    (void)end.umax().uadd_ov(step.umax(), counterWraps);
  } else {
    (void)end.smax().sadd_ov(step.smax(), counterWraps);
    (void)end.smax().ssub_ov(begin.smin(), spanWraps);
  }
  return byOne ? spanWraps && end.smax().getBitWidth() < 64
               : spanWraps || counterWraps;
}

void guardCounter(scf::ForOp loop, const KnownRanges &ranges) {
  if (!mayOverflow(loop, ranges))
    return;
  using namespace arith;
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  Value step = loop.getStep();
  Type type = begin.getType(), index = builder.getIndexType();
  auto convert = [&](Value value, Type to) -> Value {
    return type == index ? value : IndexCastUIOp::create(builder, to, value);
  };

  // The distance always fits the type if it is read as unsigned.
  Value runs = CmpIOp::create(
      builder, loop.getUnsignedCmp() ? CmpIPredicate::ult : CmpIPredicate::slt,
      begin, end);
  Value span = SubIOp::create(builder, end, begin);
  Value tripCount = convert(CeilDivUIOp::create(builder, span, step), index);
  Value zero = ConstantIndexOp::create(builder, 0);
  Value most = ConstantIndexOp::create(builder, INT64_MAX);
  loop.setLowerBound(zero);
  loop.setUpperBound(SelectOp::create(
      builder, runs, MinUIOp::create(builder, tripCount, most), zero));
  loop.setStep(ConstantIndexOp::create(builder, 1));
  loop.setUnsignedCmp(false);

  Value iteration = loop.getInductionVar();
  auto uses = llvm::to_vector(llvm::make_pointer_range(iteration.getUses()));
  iteration.setType(index);
  builder.setInsertionPointToStart(loop.getBody());
  Value counter = AddIOp::create(
      builder, begin, MulIOp::create(builder, convert(iteration, type), step));
  for (OpOperand *use : uses)
    use->set(counter);
}

} // namespace mlir::shoal
