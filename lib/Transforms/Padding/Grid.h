/// \file
/// What the padding analysis knows of one replica's tensor.

#ifndef SHOAL_TRANSFORMS_PADDING_GRID_H
#define SHOAL_TRANSFORMS_PADDING_GRID_H

#include "Axis.h"

namespace mlir::shoal::padding {

using Indices = ArrayRef<int64_t>;

/// An element for each combination of its axes' classes, so its size does not
/// depend on the tensor's. A scalar is a grid with no axes.
class Grid {
public:
  Grid() : cells(1) {}
  Grid(ArrayRef<int64_t> shape, const Element &element);
  /// `compute` gives a cell's element from its first indices. Classes that turn
  /// out alike are merged.
  Grid(SmallVector<Axis> axes, function_ref<Element(Indices)> compute,
       const Source *absent = nullptr);
  bool operator==(const Grid &) const = default;
  size_t hash() const;

  ArrayRef<Axis> getAxes() const { return axes; }
  SmallVector<int64_t> getShape() const;
  const Element &at(Indices indices) const;
  const Element &getScalar() const { return cells.front(); }
  /// Set if all of it is padding along a dimension of 1 that is gone.
  const Source *getAbsent() const { return absent; }
  /// Set if the element at `indices` is padding.
  const Source *getPaddingAt(Indices indices) const;

  Grid map(function_ref<Element(Element)> change) const;
  /// Applies `rule` to the elements of two grids of one shape.
  Grid zip(const Grid &other,
           function_ref<Element(const Element &, const Element &)> rule) const;
  Grid join(const Grid &other, bool widen = false) const;
  /// Keeps apart only padding and the rest.
  Grid coarsen() const;
  /// What holds for all elements, once `op` has taken them out of the padding.
  Element summarize(Operation *op) const;

  /// Takes `count` indices of `dim`. Those beyond its end hold `outside`.
  Grid slice(unsigned dim, int64_t start, int64_t count, int64_t stride = 1,
             const Element &outside = {}) const;
  /// Gives `dim` `count` indices, each of which may hold any of its elements.
  /// `op` thereby takes them out of the padding; without it they stay behind.
  Grid blur(unsigned dim, int64_t count, Operation *op) const;
  /// Puts `part`, which has as many dimensions, at `offsets`.
  Grid insert(const Grid &part, Indices offsets, Operation *op) const;
  static Grid concat(ArrayRef<const Grid *> parts, unsigned dim);
  Grid reshape(ArrayRef<int64_t> shape, Operation *op) const;

private:
  void mergeEqualClasses(unsigned dim);
  /// Puts coarser axes in place of its own, and joins the cells that meet.
  void regroup(SmallVector<Axis> coarser);

  SmallVector<Axis> axes;
  /// In row-major order of the classes.
  SmallVector<Element, 1> cells;
  const Source *absent = nullptr;
};

/// Drops the position of an element that moves along, or out of, its tensor.
inline Element withoutPlace(Element element) {
  if (element.position.axis >= 0)
    element.position = {};
  element.copy = {};
  return element;
}

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_GRID_H
