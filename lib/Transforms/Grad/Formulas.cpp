#include "Formulas.h"

#include "mlir/IR/IRMapping.h"
namespace mlir::shoal {

Formulas::Formulas(linalg::GenericOp forward)
    : builder(forward), ranges(forward.getStaticLoopRanges()),
      forward(forward) {
  builder.setInsertionPointToEnd(&scratch);
  for (OpOperand &operand : forward->getOpOperands())
    reuse(forward.getMatchingBlockArgument(&operand),
          {operand.get(), forward.getMatchingIndexingMap(&operand)});
}

Value Formulas::read(Value tensor, AffineMap map) {
  Value element = scratch.addArgument(getShapedType(tensor).getElementType(),
                                      forward.getLoc());
  reuse(element, {tensor, map});
  return element;
}

void Formulas::collect(Value scalar, BackwardSlice &slice) const {
  if (reads.contains(scalar)) {
    slice.inputs.insert(scalar);
    return;
  }
  Operation *op = scalar.getDefiningOp();
  if (!op || slice.ops.contains(op) ||
      (op->getBlock() != &scratch && op->getParentOp() != forward))
    return;
  for (Value value : getInputs(op))
    collect(value, slice);
  slice.ops.insert(op);
}

llvm::SmallBitVector Formulas::getLoops(Value scalar) const {
  BackwardSlice slice;
  collect(scalar, slice);
  llvm::SmallBitVector loops(ranges.size());
  for (Value input : slice.inputs)
    loops |= ~getUnusedDimsBitVector(reads.at(input).map);
  for (Operation *op : slice.ops)
    op->walk([&](linalg::IndexOp index) { loops.set(index.getDim()); });
  return loops;
}

/// Makes a kernel that runs `loops`, and sums over all but the first
/// `parallel`.
Value Formulas::build(TensorBuilder &outside, Value scalar,
                      ArrayRef<unsigned> loops, size_t parallel, Value start) {
  MLIRContext *context = outside.getContext();
  SmallVector<AffineExpr> renumbered(ranges.size(),
                                     getAffineConstantExpr(0, context));
  SmallVector<int64_t> lengths;
  for (auto [position, loop] : llvm::enumerate(loops)) {
    renumbered[loop] = getAffineDimExpr(position, context);
    lengths.push_back(ranges[loop]);
  }
  BackwardSlice slice;
  collect(scalar, slice);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (Value input : slice.inputs) {
    auto [tensor, map] = reads.at(input);
    inputs.push_back(tensor);
    maps.push_back(map.replaceDimsAndSymbols(renumbered, {}, loops.size(), 0));
  }

  auto type = RankedTensorType::get(ArrayRef(lengths).take_front(parallel),
                                    scalar.getType());
  AffineMap all = outside.getMultiDimIdentityMap(loops.size());
  bool sums = parallel < loops.size();
  if (!sums && slice.inputs.contains(scalar) && maps[0] == all &&
      inputs[0].getType() == type)
    return inputs[0];
  // linalg reads a loop's length off an operand, which may go unread.
  for (size_t loop : llvm::seq(parallel, loops.size())) {
    if (llvm::any_of(maps, [&](AffineMap map) {
          return llvm::is_contained(map.getResults(), all.getResult(loop));
        }))
      continue;
    inputs.push_back(
        tensor::EmptyOp::create(outside, lengths[loop], outside.getI1Type()));
    maps.push_back(all.getSubMap(loop));
  }
  maps.push_back(all.getSliceMap(0, parallel));
  SmallVector<utils::IteratorType> kinds(parallel,
                                         utils::IteratorType::parallel);
  kinds.resize(loops.size(), utils::IteratorType::reduction);
  if (!start)
    start = sums ? createZeros(outside, type)
                 : createEmpty(outside, outside.getLoc(), type);

  auto fillBody = [&](OpBuilder &, Location, ValueRange elements) {
    IRMapping mapping;
    mapping.map(slice.inputs, elements);
    for (Operation *op : slice.ops)
      outside.clone(*op, mapping)->walk([&](linalg::IndexOp index) {
        index.setDim(llvm::find(loops, index.getDim()) - loops.begin());
      });
    linalg::YieldOp::create(outside,
                            createSum(outside, sums ? elements.back() : nullptr,
                                      mapping.lookupOrDefault(scalar)));
  };
  return linalg::GenericOp::create(outside, TypeRange(type), inputs, start,
                                   maps, kinds, fillBody)
      .getResult(0);
}

Value Formulas::store(TensorBuilder &outside, Value scalar,
                      ArrayRef<unsigned> loops) {
  return build(outside, scalar, loops, loops.size(), nullptr);
}

Value Formulas::sum(TensorBuilder &outside, Value scalar,
                    ArrayRef<unsigned> loops, Value start) {
  if (loops.size() == ranges.size())
    return createSum(outside, start, store(outside, scalar, loops));
  SmallVector<unsigned> order(loops);
  for (unsigned loop : llvm::seq<unsigned>(ranges.size()))
    if (!llvm::is_contained(loops, loop))
      order.push_back(loop);
  return build(outside, scalar, order, loops.size(), start);
}

} // namespace mlir::shoal
