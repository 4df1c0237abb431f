/// \file
/// One dimension of a tensor, as classes of indices whose elements are alike.

#ifndef SHOAL_TRANSFORMS_PADDING_AXIS_H
#define SHOAL_TRANSFORMS_PADDING_AXIS_H

#include "Element.h"

#include "llvm/ADT/DenseMap.h"

namespace mlir::shoal::padding {

/// Classes are numbered by their first indices, so equal axes compare equal.
class Axis {
public:
  /// Neighbouring indices of one class, up to but without `end`.
  struct Run {
    int64_t end;
    unsigned label;
    bool operator==(const Run &) const = default;
  };
  struct Class {
    int64_t first, last;
    /// Set if these indices are padding, and so lie outside the whole tensor.
    const Source *padding;
    bool operator==(const Class &) const = default;
  };

  /// Makes an axis from its start to its end.
  class Builder;

  /// Makes one class of all indices.
  explicit Axis(int64_t size = 0, const Source *padding = nullptr);
  bool operator==(const Axis &) const = default;

  int64_t size() const { return runs.empty() ? 0 : runs.back().end; }
  ArrayRef<Run> getRuns() const { return runs; }
  ArrayRef<Class> getClasses() const { return classes; }
  const Run &getRunAt(int64_t index) const;
  const Source *getPaddingAt(int64_t index) const {
    return classes[getRunAt(index).label].padding;
  }
  /// The source of any of its padding, or null.
  const Source *getPadding() const;

  /// The indices `start + i * stride` for each i below `count`. Those that lie
  /// outside form a class of their own.
  Axis slice(int64_t start, int64_t count, int64_t stride = 1) const;
  /// Keeps apart the indices that either axis does. What is padding on either
  /// is padding.
  Axis refine(const Axis &other) const;
  /// Keeps the indices before `index` apart from the rest.
  Axis splitAt(int64_t index) const;
  /// Gives each class a new key and padding. Classes with one key merge.
  Axis relabel(
      function_ref<std::pair<uint64_t, const Source *>(unsigned)> rule) const;

private:
  SmallVector<Run, 2> runs;
  SmallVector<Class, 2> classes;
};

class Axis::Builder {
public:
  /// Adds `count` indices to the class that `key` names.
  void append(int64_t count, uint64_t key, const Source *padding = nullptr);
  /// Adds all of `part`, with keys that count from `firstKey`.
  void append(const Axis &part, uint64_t firstKey, const Source *padding);
  Axis take() { return std::move(axis); }

private:
  Axis axis;
  llvm::SmallDenseMap<uint64_t, unsigned> labels;
};

/// Calls `visit` with the first indices of each combination of classes.
void forEachCell(ArrayRef<Axis> axes,
                 function_ref<void(ArrayRef<int64_t>)> visit);
double countCells(ArrayRef<Axis> axes);

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_AXIS_H
