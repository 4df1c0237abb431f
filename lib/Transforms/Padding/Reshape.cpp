/// \file
/// Reshaping a grid. Dimensions that change are merged into one, which is then
/// divided again.

#include "Grid.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>

namespace mlir::shoal::padding {
namespace {

/// A dimension that would have more runs than this is blurred first.
constexpr double maxRuns = 1 << 20;

Axis merge(const Axis &outer, const Axis &inner) {
  Axis::Builder merged;
  for (int64_t start = 0; Axis::Run run : outer.getRuns()) {
    int64_t rows = run.end - std::exchange(start, run.end);
    const Source *padding = outer.getClasses()[run.label].padding;
    uint64_t key = uint64_t(run.label) << 32;
    if (inner.getRuns().size() == 1)
      merged.append(rows * inner.size(), key,
                    either(padding, inner.getPadding()));
    else
      for (int64_t row = 0; row < rows; ++row)
        merged.append(inner, key, padding);
  }
  return merged.take();
}

/// Divides `flat` into rows of `width`. A row is padding if all of it is, and a
/// column if it is in all other rows.
std::pair<Axis, Axis> divide(const Axis &flat, int64_t width) {
  Axis::Builder outer;
  Axis inner(width);
  std::map<SmallVector<int64_t>, uint64_t> keys;
  SmallVector<Axis> realRows;
  for (int64_t start = 0, rows = 0; start < flat.size();
       start += rows * width) {
    rows = std::max<int64_t>((flat.getRunAt(start).end - start) / width, 1);
    Axis row = flat.slice(start, width);
    SmallVector<int64_t> pattern;
    for (int64_t first = 0; Axis::Run run : row.getRuns())
      pattern.append(
          {run.end,
           flat.getRunAt(start + std::exchange(first, run.end)).label});
    bool isPadding = llvm::all_of(
        row.getClasses(), [](const Axis::Class &one) { return one.padding; });
    auto [key, isNew] = keys.try_emplace(pattern, keys.size());
    outer.append(rows, key->second, isPadding ? row.getPadding() : nullptr);
    if (isNew)
      inner = inner.refine(row);
    if (isNew && !isPadding)
      realRows.push_back(std::move(row));
  }
  return {outer.take(), inner.relabel([&](unsigned label) {
            const Axis::Class &one = inner.getClasses()[label];
            bool isPadding = !realRows.empty() &&
                             llvm::all_of(realRows, [&](const Axis &row) {
                               return row.getPaddingAt(one.first);
                             });
            return std::pair(uint64_t(label),
                             isPadding ? one.padding : nullptr);
          })};
}

} // namespace

Grid Grid::reshape(ArrayRef<int64_t> shape, Operation *op) const {
  SmallVector<int64_t> old = getShape();
  if (ArrayRef(old) == shape)
    return *this;
  if (cells.empty())
    return {shape, {}};

  SmallVector<Axis> reshaped;
  const Source *gone = absent;
  // For each old dimension that stays whole, its new number.
  SmallVector<int> kept(old.size(), -1);
  for (size_t dim = 0; dim < old.size() || reshaped.size() < shape.size();) {
    int64_t has = dim < old.size() ? old[dim] : 0;
    int64_t wanted =
        reshaped.size() < shape.size() ? shape[reshaped.size()] : 0;
    if (has == wanted) {
      kept[dim] = int(reshaped.size());
      reshaped.push_back(axes[dim++]);
    } else if (has == 1) {
      gone = either(gone, axes[dim++].getPadding());
    } else if (wanted == 1) {
      reshaped.emplace_back(1);
    } else {
      Axis flat = axes[dim++];
      size_t end = reshaped.size() + 1;
      while (flat.size() != wanted) {
        if (flat.size() > wanted) {
          wanted *= shape[end++];
          continue;
        }
        size_t runs = axes[dim].getRuns().size();
        if (runs > 1 && static_cast<double>(flat.size() * runs) > maxRuns)
          return blur(dim, old[dim], op).reshape(shape, op);
        flat = merge(flat, axes[dim++]);
      }
      while (reshaped.size() + 1 < end)
        std::tie(reshaped.emplace_back(), flat) =
            divide(flat, flat.size() / shape[reshaped.size()]);
      reshaped.push_back(std::move(flat));
    }
  }

  // In the shape of its argument, as a gradient is, it has that dimension
  // again.
  if (gone && gone->piece == 1 &&
      cast<ShapedType>(gone->argument.getType()).getShape() == shape) {
    reshaped[gone->dim] = Axis(1, gone);
    gone = nullptr;
  }

  SmallVector<int64_t> from = computeStrides(old), to = computeStrides(shape);
  auto read = [&](Indices indices) {
    SmallVector<int64_t> place = delinearize(linearize(indices, to), from);
    Element element = withoutPlace(at(place));
    if (Position position = at(place).position;
        position && position.axis >= 0 && kept[position.axis] >= 0)
      element.position = {kept[position.axis], position.stride,
                          position.offset};
    // Padding that no longer fills whole rows or columns cannot be followed.
    bool isFollowed =
        gone || llvm::any_of(llvm::seq(shape.size()), [&](size_t n) {
          return reshaped[n].getPaddingAt(indices[n]);
        });
    return getPaddingAt(place) && !isFollowed ? element.strayed(op) : element;
  };
  return {reshaped, read, gone};
}

} // namespace mlir::shoal::padding
