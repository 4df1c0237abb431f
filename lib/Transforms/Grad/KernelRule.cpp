/// \file
/// The derivative of a `linalg.generic`: its body is differentiated once, and
/// each thing that it reads gets a kernel over the same loops.

#include "Formulas.h"
#include "Number.h"
#include "Rules.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mlir::shoal {
namespace {
using linalg::GenericOp;

enum class Role { Unknown, Elementwise, Sum, Extremum };

bool addsTo(OpOperand &total) {
  Operation *op = total.getOwner();
  unsigned position = total.getOperandNumber();
  return isa<arith::AddFOp, complex::AddOp>(op) ||
         (isa<arith::SubFOp>(op) && position == 0) ||
         (isa<math::FmaOp>(op) && position == 2);
}

/// How the iterations make up the result that starts from `output`.
Role getRole(GenericOp kernel, OpOperand &output) {
  Value total = kernel.getMatchingBlockArgument(&output);
  AffineMap map = kernel.getMatchingIndexingMap(&output);
  if (total.use_empty())
    return map.isPermutation() ? Role::Elementwise : Role::Unknown;
  OpOperand *yielded = kernel.getMatchingYieldValue(&output);
  auto isYielded = [&](Value value) {
    return value.hasOneUse() && &*value.use_begin() == yielded;
  };
  if (Operation *op = *total.user_begin();
      isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
          arith::MinNumFOp>(op))
    return total.hasOneUse() && isYielded(op->getResult(0)) &&
                   map.isProjectedPermutation()
               ? Role::Extremum
               : Role::Unknown;
  while (total.hasOneUse() && addsTo(*total.use_begin()))
    total = total.user_begin()->getResult(0);
  return isYielded(total) ? Role::Sum : Role::Unknown;
}

/// Sees the loop behind an index, also by way of a 64-bit integer.
Place getPlace(Value index) {
  Value source = index;
  while (auto cast = source.getDefiningOp<arith::IndexCastOp>()) {
    if (!cast.getType().isIndex() && !cast.getType().isInteger(64))
      break;
    source = cast.getIn();
  }
  auto loop = source.getDefiningOp<linalg::IndexOp>();
  return {index, loop ? getAffineDimExpr(loop.getDim(), index.getContext())
                      : AffineExpr()};
}

class KernelDerivative {
public:
  KernelDerivative(GenericOp kernel, LocalGrad &step)
      : kernel(kernel), step(step), builder(step.builder), formulas(kernel),
        body(kernel, step.backward.activity, step.backward.sharing,
             step.backward.symbols) {
    body.builder.setInsertionPointToEnd(formulas.getBlock());
  }

  LogicalResult build() {
    for (OpOperand &output : kernel.getOutputsMutable())
      seed(output);
    if (failed(sweepBody()))
      return failure();

    for (OpOperand *input : kernel.getDpsInputOperands()) {
      auto places = llvm::map_to_vector(
          kernel.getMatchingIndexingMap(input).getResults(),
          [](AffineExpr index) { return Place{nullptr, index}; });
      passOn(kernel.getMatchingBlockArgument(input), input->get(), places);
    }
    for (auto extract : kernel.getBody()->getOps<tensor::ExtractOp>())
      passOn(extract, extract.getTensor(),
             llvm::map_to_vector(extract.getIndices(), getPlace));
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(kernel.getRegion(), captured);
    for (Value scalar : captured)
      if (Value term = takeTerm(scalar))
        step.add(scalar, tensor::ExtractOp::create(
                             builder, formulas.sum(builder, term, {}, nullptr),
                             ValueRange()));
    return success();
  }

private:
  Value takeTerm(Value scalar) {
    Terms terms = body.takeAll(scalar);
    return terms.empty() ? nullptr : terms.front().value;
  }

  void seed(OpOperand &output) {
    Value result = kernel.getTiedOpResult(&output);
    Value yielded = kernel.getMatchingYieldValue(&output)->get();
    AffineMap map = kernel.getMatchingIndexingMap(&output);
    Role role = getRole(kernel, output);
    Value cotangent = step.get(result);
    if (role == Role::Elementwise && isa<OpResult>(yielded) &&
        yielded.getParentBlock() == kernel.getBody())
      formulas.reuse(yielded, {result, map});
    if (!cotangent)
      return;
    if (role == Role::Extremum)
      return seedExtremum(output, cotangent);
    body.add(yielded, {formulas.read(cotangent, map), {}});
    if (role == Role::Sum)
      step.add(output.get(), cotangent);
  }

  /// The elements that equal the extremum share its cotangent evenly. The
  /// start value gets it only if none does.
  void seedExtremum(OpOperand &output, Value cotangent) {
    Value result = kernel.getTiedOpResult(&output);
    Value total = kernel.getMatchingBlockArgument(&output);
    Operation *op = *total.user_begin();
    Value candidate = op->getOperand(op->getOperand(0) == total);
    AffineMap map = kernel.getMatchingIndexingMap(&output);
    Number element(body.builder, candidate);
    Number extremum(body.builder, formulas.read(result, map));
    Value wins = isa<arith::MaximumFOp, arith::MinimumFOp>(op)
                     ? element.attains(extremum)
                     : element.compare(arith::CmpFPredicate::OEQ, extremum);
    auto loops =
        llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned dim) {
          return map.getDimPosition(dim);
        });
    ShapedType type = getShapedType(result);
    Number one(body.builder,
               body.builder.scalar(getWideType(candidate.getType()), 1));
    Value ties = formulas.sum(builder, one.where(wins), loops, nullptr);
    Value share =
        builder.map(type, {cotangent, ties}, [&](ValueRange x) -> Value {
          Number whole(builder, widen(builder, x[0])), count(builder, x[1]);
          return convertLike(builder, whole / count.orOne(), type);
        });
    body.add(candidate,
             {Number(body.builder, formulas.read(share, map)).where(wins), {}});
    if (!step.isActive(output.get()))
      return;
    step.add(
        output.get(),
        builder.map(type, {cotangent, ties}, [&](ValueRange x) -> Value {
          return Number(builder, x[0]).where(Number(builder, x[1]).isZero());
        }));
  }

  /// An input's one use, if that extends it in a reduction. Its cotangent is
  /// then summed in the wide type, and a matrix product's stays one.
  arith::ExtFOp getExtension(Value element) {
    if (!isa<BlockArgument>(element) || !element.hasOneUse() ||
        element.getParentBlock() != kernel.getBody() ||
        kernel.getNumReductionLoops() == 0)
      return nullptr;
    return dyn_cast<arith::ExtFOp>(*element.user_begin());
  }

  LogicalResult sweepBody() {
    for (Operation &op :
         llvm::reverse(kernel.getBody()->without_terminator())) {
      bool isSource =
          isa<tensor::ExtractOp>(op) ||
          (isa<arith::ExtFOp>(op) && getExtension(op.getOperand(0)));
      if (!isSource &&
          failed(body.sweep({op.getIterator(), std::next(op.getIterator())})))
        return failure();
    }
    return success();
  }

  /// Gives `tensor` the cotangents of the `element` that was read at `places`.
  void passOn(Value element, Value tensor, ArrayRef<Place> places) {
    arith::ExtFOp extension = getExtension(element);
    Value term = takeTerm(extension ? extension : element);
    if (!term)
      return;
    auto type = cast<RankedTensorType>(tensor.getType());
    bool inPlace = !extension && getWideType(type) == type;
    Value total = inPlace ? step.take(tensor) : nullptr;
    // A gather adds to its few rows of a wide total. A product has to stay one.
    if (total && total.getType() != type && isa<BlockArgument>(element))
      step.add(tensor, std::exchange(total, nullptr));
    if (total)
      term = convertLike(formulas.builder, term, total.getType());
    Value sum = scatterAdd(builder, formulas, term, places,
                           type.clone(term.getType()), total);
    step.add(tensor, total ? sum : convertLike(builder, sum, type));
  }

  GenericOp kernel;
  LocalGrad &step;
  TensorBuilder &builder;
  Formulas formulas;
  Backward body;
};

LogicalResult differentiateKernel(GenericOp kernel, LocalGrad &step) {
  return KernelDerivative(kernel, step).build();
}

} // namespace

bool hasKernelRule(GenericOp kernel, const Activity &activity) {
  return llvm::all_of(kernel.getOutputsMutable(),
                      [&](OpOperand &output) {
                        return getRole(kernel, output) != Role::Unknown;
                      }) &&
         llvm::none_of(*kernel.getBody(), [&](Operation &op) {
           return activity.hasActiveResult(&op) &&
                  (op.getNumRegions() > 0 ||
                   isa<ShoalDialect>(op.getDialect()));
         });
}

void attachKernelRule(MLIRContext *context) {
  attachLocalRule<differentiateKernel, GenericOp>(context);
}

} // namespace mlir::shoal
