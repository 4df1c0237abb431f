/// \file
/// Adding at the places that a kernel read, with no atomics. The iterations
/// that share a place for certain are summed first, which for a contraction is
/// all there is to do, and for a convolution is a matrix product. What is left
/// is gathered by each element of the target, or else added as rows.

#include "Formulas.h"
#include "Number.h"
#include "RowTotals.h"
#include "Transforms/Compute/Lowerings.h"
#include "Windows.h"

#include "Transforms/Utils/WideTotals.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Analysis/Sums.h"
#include "shoal/Transforms/Grad/Passes.h"

#include "mlir/Dialect/Affine/Utils.h"

namespace mlir::shoal {
namespace {

/// How many times more elements a gather may visit than there are to add.
constexpr double maxWaste = 16;

/// The factor of `loop` in `expression`, if that is a sum of multiples.
std::optional<int64_t> getFactor(AffineExpr expression, unsigned loop) {
  if (!expression.isFunctionOfDim(loop))
    return 0;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return 1;
  std::optional<int64_t> left = getFactor(binary.getLHS(), loop);
  std::optional<int64_t> right = getFactor(binary.getRHS(), loop);
  if (left && right && binary.getKind() == AffineExprKind::Add)
    return *left + *right;
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (left && constant && binary.getKind() == AffineExprKind::Mul)
    return *left * constant.getValue();
  return std::nullopt;
}

class Scatter {
public:
  Scatter(TensorBuilder &builder, Formulas &formulas, ArrayRef<Place> places,
          RankedTensorType type)
      : builder(builder), formulas(formulas), ranges(formulas.ranges),
        type(type), indexing(ranges.size()), taken(ranges.size()) {
    for (auto [place, size] : llvm::zip_equal(places, type.getShape())) {
      Dimension &dim = dims.emplace_back(place);
      auto loop = dyn_cast_if_present<AffineDimExpr>(place.expression);
      if (loop && ranges[loop.getPosition()] == size &&
          !taken[loop.getPosition()]) {
        dim.direct = loop.getPosition();
        taken.set(loop.getPosition());
      } else {
        dim.loops = getLoops(place);
        indexing |= getLoops(place);
      }
    }
  }

  Value add(Value scalar, Value total) {
    if (llvm::all_of(dims, [](Dimension &dim) { return dim.direct; })) {
      auto loops =
          llvm::map_to_vector(dims, [](Dimension &dim) { return *dim.direct; });
      return formulas.sum(builder, scalar, loops, total);
    }
    for (Dimension &dim : dims)
      if (!dim.direct && !dim.place.expression)
        dim.indices = formulas.store(
            builder,
            arith::IndexCastOp::create(formulas.builder, builder.getI64Type(),
                                       dim.place.index),
            list(dim.loops));

    llvm::SmallBitVector kept = taken | indexing;
    solve();
    llvm::SmallBitVector searched = kept & ~taken;
    auto elements = static_cast<double>(type.getNumElements());
    if (count(searched) > 1 &&
        count(searched) * elements > maxWaste * count(kept))
      return addRows(scalar, total);
    Value updates = formulas.sum(builder, scalar, list(kept), nullptr);
    return createSum(builder, total,
                     gather(updates, list(kept), list(searched)));
  }

private:
  struct Dimension {
    explicit Dimension(Place place) : place(place) {}

    Place place;
    /// The loop that runs along all of it, if any. Else the place depends on
    /// `loops`, and is either affine or stored in `indices`.
    std::optional<unsigned> direct;
    llvm::SmallBitVector loops;
    Value indices;
    /// A loop whose counter follows from the place and the other counters.
    std::optional<unsigned> solved;
    int64_t factor = 0;
  };

  static SmallVector<unsigned> list(const llvm::SmallBitVector &loops) {
    return llvm::to_vector_of<unsigned>(loops.set_bits());
  }

  double count(const llvm::SmallBitVector &loops) const {
    double product = 1;
    for (unsigned loop : loops.set_bits())
      product *= static_cast<double>(ranges[loop]);
    return product;
  }

  llvm::SmallBitVector getLoops(Place place) const {
    if (!place.expression)
      return formulas.getLoops(place.index);
    return ~getUnusedDimsBitVector(
        AffineMap::get(ranges.size(), 0, place.expression));
  }

  /// For each affine place, picks the longest loop that no earlier one has.
  void solve() {
    llvm::SmallBitVector seen = taken;
    for (Dimension &dim : dims) {
      if (dim.direct || !dim.place.expression)
        continue;
      int64_t longest = -1;
      for (unsigned loop : list(dim.loops & ~seen)) {
        int64_t factor = getFactor(dim.place.expression, loop).value_or(0);
        if (factor != 0 && ranges[loop] > longest) {
          longest = ranges[loop];
          std::tie(dim.solved, dim.factor) = std::pair(loop, factor);
        }
      }
      if (std::optional<unsigned> solved = dim.solved)
        taken.set(*solved);
      seen |= dim.loops;
    }
  }

  Value pick(Value tensor, ArrayRef<unsigned> loops, ArrayRef<Value> counters) {
    return tensor::ExtractOp::create(
        builder, tensor,
        llvm::map_to_vector(loops, [&](unsigned n) { return counters[n]; }));
  }

  Value locate(const Dimension &dim, ArrayRef<Value> counters) {
    if (dim.direct)
      return counters[*dim.direct];
    if (dim.place.expression)
      return affine::expandAffineExpr(builder, builder.getLoc(),
                                      dim.place.expression, counters, {});
    return arith::IndexCastOp::create(
        builder, builder.getIndexType(),
        pick(dim.indices, list(dim.loops), counters));
  }

  /// In a kernel over the target and then `searched`, finds the one iteration
  /// that may have read this element, and returns its update if it did.
  Value findUpdate(Value updates, ArrayRef<unsigned> kept,
                   ArrayRef<unsigned> searched) {
    SmallVector<Value> counters(ranges.size(), builder.index(0)), position;
    for (const Dimension &dim : dims) {
      position.push_back(linalg::IndexOp::create(builder, position.size()));
      if (dim.direct)
        counters[*dim.direct] = position.back();
    }
    for (auto [number, loop] : llvm::enumerate(searched))
      counters[loop] = linalg::IndexOp::create(builder, dims.size() + number);
    for (auto [dim, wanted] : llvm::zip_equal(dims, position)) {
      if (!dim.solved)
        continue;
      Value rest =
          arith::SubIOp::create(builder, wanted, locate(dim, counters));
      counters[*dim.solved] = createClamp(
          builder, builder.getLoc(),
          arith::DivSIOp::create(builder, rest, builder.index(dim.factor)),
          builder.getIndexAttr(ranges[*dim.solved] - 1));
    }
    Number update(builder, pick(updates, kept, counters));
    for (auto [dim, wanted] : llvm::zip_equal(dims, position))
      if (!dim.direct)
        update = update.where(arith::CmpIOp::create(
            builder, arith::CmpIPredicate::eq, locate(dim, counters), wanted));
    return update;
  }

  Value gather(Value updates, ArrayRef<unsigned> kept,
               SmallVector<unsigned> searched) {
    llvm::erase_if(searched, [&](unsigned loop) { return ranges[loop] == 1; });
    if (searched.empty())
      return builder.map(type, ValueRange(), [&](ValueRange) {
        return findUpdate(updates, kept, {});
      });
    auto lengths =
        llvm::map_to_vector(searched, [&](unsigned n) { return ranges[n]; });
    Value unread =
        tensor::EmptyOp::create(builder, lengths, builder.getI1Type());
    AffineMap all =
        builder.getMultiDimIdentityMap(dims.size() + lengths.size());
    SmallVector<AffineMap> maps{all.getMinorSubMap(lengths.size()),
                                all.getMajorSubMap(dims.size())};
    SmallVector<utils::IteratorType> kinds(dims.size(),
                                           utils::IteratorType::parallel);
    kinds.append(lengths.size(), utils::IteratorType::reduction);
    return linalg::GenericOp::create(
               builder, TypeRange(type), unread, createZeros(builder, type),
               maps, kinds,
               [&](OpBuilder &, Location, ValueRange elements) {
                 linalg::YieldOp::create(
                     builder, createSum(builder, elements.back(),
                                        findUpdate(updates, kept, searched)));
               })
        .getResult(0);
  }

  bool inRow(const Dimension &dim) const {
    return dim.direct && !indexing[*dim.direct];
  }

  /// Numbers a place by the dimensions that are in a row, or by the others.
  Value flatten(bool row, function_ref<Value(size_t)> getPlace) {
    Value number = builder.index(0);
    for (auto [position, dim] : llvm::enumerate(dims)) {
      if (inRow(dim) != row)
        continue;
      number = arith::MulIOp::create(builder, number,
                                     builder.index(type.getDimSize(position)));
      number = arith::AddIOp::create(builder, number, getPlace(position));
    }
    return number;
  }

  /// For each iteration of `outer`, the number of the row that it adds to.
  Value getKeys(ArrayRef<unsigned> outer, ArrayRef<int64_t> lengths,
                int64_t keyCount) {
    Type key = builder.getIntegerType(llvm::isInt<32>(keyCount) ? 32 : 64);
    auto keyType = RankedTensorType::get(lengths, key);
    Value keys = builder.map(keyType, ValueRange(), [&](ValueRange) -> Value {
      SmallVector<Value> counters(ranges.size());
      for (auto [position, loop] : llvm::enumerate(outer))
        counters[loop] = linalg::IndexOp::create(builder, position);
      return arith::IndexCastOp::create(
          builder, key,
          flatten(false, [&](size_t n) { return locate(dims[n], counters); }));
    });
    return builder.reshape(keys, keyType.getNumElements());
  }

  Value readTotals(RowTotals totals) {
    return builder.map(type, ValueRange(), [&](ValueRange) {
      auto getPlace = [&](size_t n) -> Value {
        return linalg::IndexOp::create(builder, n);
      };
      Value key = flatten(false, getPlace);
      return convertLike(builder, totals.get(key, flatten(true, getPlace)),
                         type);
    });
  }

  /// Each iteration of the loops that the places depend on adds one row. A loop
  /// over those would have a GPU's host wait for every place.
  Value addRows(Value scalar, Value total) {
    SmallVector<unsigned> outer = list(indexing), order = outer;
    SmallVector<int64_t> row;
    for (const Dimension &dim : dims) {
      std::optional<unsigned> loop = dim.direct;
      if (!loop || !inRow(dim))
        continue;
      order.push_back(*loop);
      row.push_back(ranges[*loop]);
    }
    Value updates =
        formulas.sum(builder, widen(formulas.builder, scalar), order, nullptr);
    auto lengths =
        llvm::map_to_vector(outer, [&](unsigned n) { return ranges[n]; });
    int64_t rows = ShapedType::getNumElements(lengths);
    int64_t width = ShapedType::getNumElements(row);
    if (rows == 0 || width == 0)
      return total ? total : createZeros(builder, type);
    int64_t keyCount = type.getNumElements() / width;
    CostModel costs = CostModel::of(formulas.getForward());
    bool isPlain =
        formulas.getForward()->getParentOfType<func::FuncOp>()->hasAttr(
            plainScatterAttrName);
    if (!isPlain && costs.getMachine().computeCapability > 0 &&
        rows + keyCount <= RowTotals::maxCount)
      return createSum(
          builder, total,
          readTotals({builder, builder.reshape(updates, {rows, width}),
                      getKeys(outer, lengths, keyCount), keyCount}));

    // Many terms add up in f64, in the smaller of the target and the rows.
    ShapedType updateType = getShapedType(updates);
    Type element = updateType.getElementType();
    if (!isPlain && rows > blockTerms && element != getTypeInF64(element)) {
      if (keyCount <= rows)
        element = getTypeInF64(element);
      else
        updates = builder.reshape(
            mergeRows(builder, builder.reshape(updates, {rows, width}),
                      getKeys(outer, lengths, keyCount), keyCount),
            updateType.getShape());
    }
    Value start = total ? convertLike(builder, total, element)
                        : createZeros(builder, type.clone(element));

    auto addRow = [&](OpBuilder &, ValueRange iterations,
                      ValueRange carried) -> scf::ValueVector {
      SmallVector<Value> counters(ranges.size());
      Window from(updates.getType()), to(type);
      for (auto [position, loop] : llvm::enumerate(outer))
        from.narrow(position, counters[loop] = iterations[position], 1);
      for (auto [position, dim] : llvm::enumerate(dims))
        if (!inRow(dim))
          to.narrow(position, locate(dim, counters), 1);
      from.type = to.type = type.clone(row);
      return {to.add(builder, from.read(builder, updates), carried[0])};
    };
    return convertLike(builder,
                       createCountedLoops(builder, builder.getLoc(), lengths,
                                          start, addRow)[0],
                       type);
  }

  TensorBuilder &builder;
  Formulas &formulas;
  ArrayRef<int64_t> ranges;
  RankedTensorType type;
  SmallVector<Dimension> dims;
  /// The loops that some place that is not direct depends on.
  llvm::SmallBitVector indexing;
  /// The loops that are direct or solved.
  llvm::SmallBitVector taken;
};

} // namespace

Value scatterAdd(TensorBuilder &builder, Formulas &formulas, Value scalar,
                 ArrayRef<Place> places, RankedTensorType type, Value total) {
  // A dimension of one that is read at a fixed place leaves nothing to choose.
  SmallVector<Place> chosen;
  SmallVector<int64_t> shape;
  for (auto [place, size] : llvm::zip_equal(places, type.getShape())) {
    if (size == 1 && !isa_and_present<AffineDimExpr>(place.expression))
      continue;
    chosen.push_back(place);
    shape.push_back(size);
  }
  Value sum = Scatter(builder, formulas, chosen, type.clone(shape))
                  .add(scalar, total ? builder.reshape(total, shape) : nullptr);
  return builder.reshape(sum, type.getShape());
}

} // namespace mlir::shoal
