#include "Evaluate.h"
#include "Means.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::shoal::padding {
namespace {
using Elements = SmallVector<Element, 1>;

/// Beyond these, classes are not split any further.
constexpr double maxCells = 1 << 14;
constexpr int maxRounds = 8;

/// The position that an index of an operand has, if it follows one loop.
Position getPosition(AffineExpr index) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return {int(loop.getPosition()), 1, 0};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  auto constant =
      binary ? dyn_cast<AffineConstantExpr>(binary.getRHS()) : nullptr;
  Position inner = constant ? getPosition(binary.getLHS()) : Position();
  if (inner && index.getKind() == AffineExprKind::Add)
    return {inner.axis, inner.stride, inner.offset + constant.getValue()};
  if (inner && index.getKind() == AffineExprKind::Mul)
    return {inner.axis, inner.stride * constant.getValue(),
            inner.offset * constant.getValue()};
  return {};
}

class Evaluation {
public:
  Evaluation(linalg::GenericOp kernel, const Context &context)
      : kernel(kernel), context(context), inputs(kernel.getNumDpsInputs()),
        maps(kernel.getIndexingMapsArray()) {
    for (OpOperand &operand : kernel->getOpOperands())
      operands.push_back(prepare(operand));
    findLoops();
    if (countCells(loops) > maxCells) {
      for (Operand &operand : operands)
        operand.grid = operand.grid.coarsen();
      findLoops();
    }
    visitUsedValuesDefinedAbove(kernel.getRegion(), [&](OpOperand *use) {
      absent = either(absent, context.get(use->get()).getAbsent());
    });
  }

  SmallVector<Grid, 1> run() {
    for (int round = 1;; ++round) {
      finer = loops;
      canRefine = round < maxRounds;
      SmallVector<Grid, 1> results = evaluateOutputs();
      if (finer == loops)
        return results;
      loops = finer;
    }
  }

private:
  /// Each dimension of its grid follows a loop, or else has one index.
  struct Operand {
    Grid grid;
    SmallVector<Position> positions;
  };

  Operand prepare(OpOperand &use) {
    Operand operand{context.get(use.get()), {}};
    for (auto [dim, index] :
         llvm::enumerate(maps[use.getOperandNumber()].getResults())) {
      if (operand.positions.emplace_back(getPosition(index)))
        continue;
      auto constant = dyn_cast<AffineConstantExpr>(index);
      Element offset = constant ? Element::ofInteger(constant.getValue(),
                                                     constant.getValue())
                                : Element();
      operand.grid =
          readAlong(operand.grid, dim, offset, 1, 1, kernel, context);
      absent = either(absent, operand.grid.getAxes()[dim].getPadding());
    }
    absent = either(absent, operand.grid.getAbsent());
    return operand;
  }

  Axis follow(const Axis &axis, Position position) const {
    return axis.slice(position.offset, loops[position.axis].size(),
                      position.stride);
  }

  void findLoops() {
    loops = llvm::map_to_vector(kernel.getStaticLoopRanges(),
                                [](int64_t size) { return Axis(size); });
    for (const Operand &operand : operands)
      for (auto [axis, position] :
           llvm::zip_equal(operand.grid.getAxes(), operand.positions))
        if (position)
          loops[position.axis] =
              loops[position.axis].refine(follow(axis, position));
  }

  void refine(int loop, Axis axis) {
    if (canRefine && countCells(finer) < maxCells)
      finer[loop] = std::move(axis);
  }

  /// Gives an integer that follows a loop the range of the current class.
  Element located(Element element) const {
    if (Position position = element.position; position && position.axis >= 0) {
      const Axis &loop = loops[position.axis];
      const Axis::Class &own =
          loop.getClasses()[loop.getRunAt(iteration[position.axis]).label];
      confine(element, own.first, own.last);
    }
    return element;
  }

  Element load(size_t number) const {
    const auto &[grid, positions] = operands[number];
    Element element = grid.at(llvm::map_to_vector(positions, [&](Position p) {
      return p ? p.offset + p.stride * iteration[p.axis] : 0;
    }));
    if (Position &own = element.position; own && own.axis >= 0) {
      Position index = positions[own.axis];
      own = {index.axis, own.stride * index.stride,
             own.offset + own.stride * index.offset};
    }
    if (maps[number] != maps.back())
      element.copy = {};
    return located(element);
  }

  Element get(Value scalar) const {
    auto found = scalars.find(scalar);
    return found == scalars.end() ? context.get(scalar).getScalar()
                                  : found->second;
  }

  Element extract(tensor::ExtractOp op) {
    Grid grid = context.get(op.getTensor());
    Element cause;
    for (auto [dim, value] : llvm::enumerate(op.getIndices())) {
      Element index = get(value);
      Position position = index.position;
      const Axis &axis = grid.getAxes()[dim];
      if (position && position.axis >= 0) {
        const Axis &loop = loops[position.axis];
        Axis along = follow(axis, position);
        int64_t place =
            position.offset + position.stride * iteration[position.axis];
        if (loop.refine(along) == loop && place >= 0 && place < axis.size()) {
          if (!axis.getPadding())
            cause.inherit(index);
          grid = grid.slice(dim, place, 1);
          continue;
        }
        refine(position.axis, finer[position.axis].refine(along));
      }
      cause.inherit(index);
      grid = readAlong(grid, dim, index, 1, 1, op, context);
    }
    Element element = grid.getScalar();
    if (!op.getIndices().empty())
      element = withoutPlace(element);
    element.inherit(cause);
    return element;
  }

  Element getIndex(linalg::IndexOp op) const {
    Element index;
    index.position = {int(op.getDim()), 1, 0};
    if (context.hasOtherRows)
      if (const Source *rows = loops[op.getDim()].getPadding())
        index.leak = {kernel, rows};
    return located(index);
  }

  Elements branch(scf::IfOp op) {
    Element condition = get(op.getCondition());
    Elements results =
        evaluate(condition.is(0) ? *op.elseBlock() : *op.thenBlock());
    Elements others = condition.isKnown() ? results : evaluate(*op.elseBlock());
    for (auto [result, other] : llvm::zip_equal(results, others)) {
      result = result.join(other);
      result.inherit(condition);
    }
    return results;
  }

  /// Each result of a loop may depend on all that the loop reads.
  Element mixAll(Operation &op) const {
    Element result;
    auto read = [&](OpOperand *use) {
      Value value = use->get();
      Element element = isa<TensorType>(value.getType())
                            ? context.get(value).summarize(&op)
                            : get(value);
      result.inherit(element);
      result.mayBeNan |= element.mayBeNan;
    };
    for (OpOperand &use : op.getOpOperands())
      read(&use);
    visitUsedValuesDefinedAbove(op.getRegions(), read);
    return result;
  }

  Elements evaluate(Block &block) {
    auto getAll = [&](Operation &op) {
      return llvm::map_to_vector<3>(op.getOperands(),
                                    [&](Value x) { return get(x); });
    };
    auto split = [&](int axis, int64_t index) {
      if (axis < 0)
        context.split(axis, index);
      else
        refine(axis, finer[axis].splitAt(index));
    };
    for (Operation &op : block.without_terminator()) {
      if (op.getNumResults() == 0)
        continue;
      Elements results;
      if (auto read = dyn_cast<tensor::ExtractOp>(op))
        results = {extract(read)};
      else if (auto index = dyn_cast<linalg::IndexOp>(op))
        results = {getIndex(index)};
      else if (auto choice = dyn_cast<scf::IfOp>(op))
        results = branch(choice);
      else
        results.assign(op.getNumResults(),
                       op.getNumRegions()
                           ? mixAll(op)
                           : padding::evaluate(&op, getAll(op), split));
      for (auto [value, element] : llvm::zip_equal(op.getResults(), results))
        scalars[value] = element;
    }
    return Elements(ArrayRef(getAll(*block.getTerminator())));
  }

  /// The outputs' elements after the current iteration, given those before.
  Elements iterate(ArrayRef<Element> before) {
    for (BlockArgument argument : kernel.getBody()->getArguments()) {
      size_t number = argument.getArgNumber();
      scalars[argument] =
          number < inputs ? load(number) : before[number - inputs];
    }
    return evaluate(*kernel.getBody());
  }

  /// Runs a class of iterations, which has more than one if it `repeats`.
  void accumulate(Elements &totals, bool repeats) {
    totals = iterate(totals);
    while (repeats) {
      repeats = false;
      for (auto [total, next] : llvm::zip_equal(totals, iterate(totals))) {
        Element joined = total.join(next, /*widen=*/true);
        repeats |= joined != std::exchange(total, joined);
      }
    }
  }

  /// Runs a class of iterations that are padding.
  void skip(Elements &totals, const Source *source) {
    Elements before = totals;
    for (auto [element, argument] :
         llvm::zip_equal(before, kernel.getRegionOutputArgs()))
      element.copy = {argument};
    Elements once = iterate(before);
    for (auto [total, old, next, later] :
         llvm::zip_equal(totals, before, once, iterate(once))) {
      if (next.isStill(old))
        continue;
      total = next.join(later, /*widen=*/true);
      total.copy = {};
      total.padded = old.padded;
      total.leak = either(total.leak, Leak{kernel, source});
    }
  }

  /// The outputs' elements once the `reduced` loops have run.
  Elements reduce(ArrayRef<unsigned> reduced) {
    Elements totals;
    for (size_t number : llvm::seq(inputs, operands.size()))
      totals.push_back(load(number));
    auto axes =
        llvm::map_to_vector(reduced, [&](unsigned n) { return loops[n]; });
    const Source *skipped = nullptr;
    for (bool wantsPadding : {false, true}) {
      forEachCell(axes, [&](Indices indices) {
        const Source *source = nullptr;
        bool repeats = false;
        for (auto [loop, axis, index] :
             llvm::zip_equal(reduced, axes, indices)) {
          iteration[loop] = index;
          const Axis::Class &own =
              axis.getClasses()[axis.getRunAt(index).label];
          source = either(source, own.padding);
          repeats |= own.first != own.last;
        }
        if (source && wantsPadding)
          skip(totals, skipped = source);
        else if (!source && !wantsPadding)
          accumulate(totals, repeats);
      });
    }
    if (reduced.empty())
      return totals;
    double count = 1;
    for (const Axis &axis : axes)
      count *= static_cast<double>(axis.size());
    double inner = inputs == 1 && count > 0 ? load(0).terms : 1;
    for (auto [element, yielded] : llvm::zip_equal(
             totals, kernel.getBody()->getTerminator()->getOperands())) {
      Total &total = element.total;
      element.position = {};
      element.isFill &= element.isKnown();
      if (!isa_and_present<arith::AddFOp, arith::AddIOp, math::FmaOp,
                           complex::CreateOp>(yielded.getDefiningOp())) {
        total = {};
        continue;
      }
      element.terms = count * inner;
      if (skipped) {
        total = {
            .source = skipped, .count = count, .inner = std::max(inner, 1.0)};
        noteSum(element, kernel);
      } else if (total) {
        total.count *= count;
        total.isLatest = false;
      }
    }
    return totals;
  }

  Grid evaluateOutput(size_t output) {
    AffineMap map = maps[inputs + output];
    iteration.assign(loops.size(), 0);
    SmallVector<unsigned> reduced;
    bool isPlain = map.isProjectedPermutation(/*allowZeroInResults=*/true);
    const Grid &start = context.get(kernel.getOutputs()[output]);
    for (unsigned loop : llvm::seq<unsigned>(loops.size()))
      if (!isPlain || !map.isFunctionOfDim(loop))
        reduced.push_back(loop);
    // Any iteration may write any element of an output with another map.
    if (!isPlain)
      return start.join(
          {start.getShape(), withoutPlace(reduce(reduced)[output])});

    SmallVector<Axis> axes;
    ArrayRef<Position> positions = operands[inputs + output].positions;
    for (auto [position, axis] : llvm::zip_equal(positions, start.getAxes()))
      axes.push_back(position ? loops[position.axis] : axis.splitAt(1));
    auto compute = [&](Indices indices) {
      for (auto [position, index] : llvm::zip_equal(positions, indices)) {
        if (position)
          iteration[position.axis] = index;
        else if (index > 0)
          return start.at(indices);
      }
      Element element = reduce(reduced)[output];
      if (map != maps.back())
        element.copy = {};
      if (Position &own = element.position; own && own.axis >= 0)
        own.axis = int(*map.getResultPosition(
            getAffineDimExpr(own.axis, kernel.getContext())));
      return element;
    };
    return {std::move(axes), compute, absent};
  }

  SmallVector<Grid, 1> evaluateOutputs() {
    return llvm::map_to_vector<1>(
        llvm::seq<size_t>(kernel.getNumResults()),
        [&](size_t output) { return evaluateOutput(output); });
  }

  linalg::GenericOp kernel;
  const Context &context;
  size_t inputs;
  SmallVector<AffineMap> maps;
  SmallVector<Operand, 0> operands;
  const Source *absent = nullptr;
  /// The loops' classes, and those that the body has asked for since.
  SmallVector<Axis> loops, finer;
  bool canRefine = true;
  /// The first indices of the classes that are being evaluated.
  SmallVector<int64_t> iteration;
  DenseMap<Value, Element> scalars;
};

} // namespace

SmallVector<Grid, 1> evaluateKernel(linalg::GenericOp kernel,
                                    const Context &context) {
  return Evaluation(kernel, context).run();
}

} // namespace mlir::shoal::padding
