#include "Windows.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::shoal::padding {
namespace {

/// The part of a tensor that a slice, or a single element, takes.
struct Region {
  explicit Region(Operation *op) {
    if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op)) {
      offsets = slice.getMixedOffsets();
      sizes.assign(slice.getStaticSizes());
      strides.assign(slice.getStaticStrides());
      return;
    }
    llvm::append_range(
        offsets, op->getOperands().drop_front(1 + isa<tensor::InsertOp>(op)));
    strides = sizes = SmallVector<int64_t>(offsets.size(), 1);
  }
  bool operator==(const Region &) const = default;

  Element getOffset(size_t dim, const Context &context) const {
    if (auto value = dyn_cast<Value>(offsets[dim]))
      return context.get(value).getScalar();
    return Element::ofConstant(cast<Attribute>(offsets[dim]));
  }

  SmallVector<OpFoldResult> offsets;
  SmallVector<int64_t> sizes, strides;
};

/// The first index that a window may take, and how many from there on.
std::pair<int64_t, int64_t> getReach(const Axis &axis, const Element &offset,
                                     int64_t span) {
  int64_t last = axis.size() - span;
  int64_t low = std::clamp<int64_t>(offset.low, 0, last);
  return {low, std::clamp<int64_t>(offset.high, 0, last) - low + span};
}

/// Asks that the iterations whose windows lie in one run be looked at together.
void splitIterations(const Axis &axis, const Element &offset, int64_t span,
                     const Context &context) {
  Position position = offset.position;
  if (!position || position.axis >= 0)
    return;
  auto [low, reach] = getReach(axis, offset, span);
  int64_t first = position.stride > 0 ? low : low + reach - span;
  const Axis::Run *run = &axis.getRunAt(first);
  if (first + span > run->end)
    splitAtValue(position, first + (position.stride > 0), context.split);
  else if (position.stride > 0)
    splitAtValue(position, run->end - span + 1, context.split);
  else if (run != axis.getRuns().begin())
    splitAtValue(position, run[-1].end, context.split);
}

Grid inheriting(const Grid &grid, const Element &cause) {
  return grid.map([&](Element element) {
    element.inherit(cause);
    return element;
  });
}

/// Whether `write` puts back just what was read from the same place.
bool changesNothing(Operation *write, const Grid &part) {
  bool isSame = true;
  forEachCell(part.getAxes(), [&](Indices indices) {
    Copy copy = part.at(indices).copy;
    Operation *read = copy.value ? copy.value.getDefiningOp() : nullptr;
    isSame &=
        copy.part == Copy::Part::Whole &&
        isa_and_present<tensor::ExtractOp, tensor::ExtractSliceOp>(read) &&
        read->getOperand(0) == write->getOperand(1) &&
        Region(read) == Region(write);
  });
  return isSame;
}

} // namespace

Grid readAlong(const Grid &grid, unsigned dim, const Element &offset,
               int64_t count, int64_t stride, Operation *op,
               const Context &context) {
  const Axis &axis = grid.getAxes()[dim];
  if (count == 0 || (count == axis.size() && stride == 1))
    return grid.slice(dim, 0, count);
  int64_t span = (count - 1) * stride + 1;
  splitIterations(axis, offset, span, context);
  auto [low, reach] = getReach(axis, offset, span);
  Grid read;
  if (count > 1 && (reach == span || axis.getRunAt(low).end >= low + reach)) {
    read = grid.slice(dim, low, count, stride);
    if (reach != span)
      read = read.map(withoutPlace);
  } else {
    // An index that comes from data names an element of the whole tensor.
    bool isData = offset.dependsOnData && !offset.isKnown() && count == 1 &&
                  !context.hasOtherRows;
    read = grid.slice(dim, low, reach).blur(dim, count, isData ? nullptr : op);
  }
  return inheriting(read, offset);
}

Grid evaluateRead(Operation *op, const Context &context) {
  Region region(op);
  Grid grid = context.get(op->getOperand(0));
  if (region.offsets.empty())
    return grid;
  for (unsigned dim : llvm::seq<unsigned>(region.offsets.size()))
    grid = readAlong(grid, dim, region.getOffset(dim, context),
                     region.sizes[dim], region.strides[dim], op, context);
  Value result = op->getResult(0);
  auto type = dyn_cast<ShapedType>(result.getType());
  return grid.reshape(type ? type.getShape() : Indices(), op)
      .map([&](Element element) {
        element.copy = {result};
        return element;
      });
}

Grid evaluateWrite(Operation *op, const Context &context) {
  Region region(op);
  const Grid &whole = context.get(op->getOperand(1));
  Grid part = context.get(op->getOperand(0));
  if (changesNothing(op, part))
    return whole;
  part = part.reshape(region.sizes, op);
  SmallVector<int64_t> starts;
  Element cause;
  bool isExact = true;
  for (auto [dim, axis] : llvm::enumerate(whole.getAxes())) {
    Element offset = region.getOffset(dim, context);
    cause.inherit(offset.strayed(op));
    int64_t span = (region.sizes[dim] - 1) * region.strides[dim] + 1;
    splitIterations(axis, offset, span, context);
    auto [low, reach] = getReach(axis, offset, span);
    starts.push_back(low);
    if (reach == region.sizes[dim])
      continue;
    isExact = false;
    part = part.blur(dim, reach, op);
  }
  Grid written = whole.insert(part, starts, op);
  if (!isExact)
    written = whole.join(written);
  return cause.leak ? inheriting(written, cause) : written;
}

} // namespace mlir::shoal::padding
