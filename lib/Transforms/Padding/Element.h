/// \file
/// What the padding analysis knows of one scalar; see `docs/guide/padding.md`.

#ifndef SHOAL_TRANSFORMS_PADDING_ELEMENT_H
#define SHOAL_TRANSFORMS_PADDING_ELEMENT_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include <complex>

namespace mlir::shoal::padding {

/// A dimension of an argument that is split.
struct Source {
  BlockArgument argument;
  int64_t dim;
  /// Its whole length, the length of a piece, and the number of pieces.
  int64_t size, piece, parts;
  /// Those of the whole program, over which other cuts may spread a sum.
  int64_t replicas;
};

template <typename T>
T either(T first, T second) {
  return first ? first : second;
}

/// Where padding got into a value that is not itself padding.
struct Leak {
  Operation *op = nullptr;
  const Source *source = nullptr;
  /// It did not enter a sum, but the count that the sum was divided by.
  bool isMean = false;

  explicit operator bool() const { return op; }
  bool operator==(const Leak &) const = default;
};

/// Says that an integer is `offset + stride * index`.
struct Position {
  /// Whose index that is: a dimension of the tensor or a loop of the kernel,
  /// or if negative, the iteration of an `scf.for`, with -1 for the outermost.
  int axis = 0;
  int64_t stride = 0, offset = 0;

  explicit operator bool() const { return stride != 0; }
  bool operator==(const Position &) const = default;
};

/// Says that a value is a sum along a padded dimension, perhaps scaled since.
struct Total {
  const Source *source = nullptr;
  /// One replica's terms, with the padding, and what they were divided by.
  double count = 1, divisor = 1;
  /// The terms of each of those, if they are sums, and what constants have
  /// multiplied it since.
  double inner = 1, factor = 1;
  /// Whether no other sum came after the one along that dimension.
  bool isLatest = true;
  /// Whether the replicas' sums have been added up.
  bool isJoined = false;
  /// Whether they were scaled before that, and not so as to weigh them.
  bool joinsMeans = false;
  /// What divided it by the count of all replicas' terms, with the padding.
  Operation *countsPadding = nullptr;

  explicit operator bool() const { return source; }
  bool operator==(const Total &) const = default;
};

/// Says that an element is the one at the same place in `value`, or that part
/// of it.
struct Copy {
  enum class Part { Whole, Real, Imaginary };
  Value value;
  Part part = Part::Whole;

  bool operator==(const Copy &) const = default;
};

/// A float or a complex number. Two NaNs compare equal.
struct Number : std::complex<double> {
  using complex::complex;
  Number(std::complex<double> value) : complex(value) {}
  bool isFinite() const {
    return std::isfinite(real()) && std::isfinite(imag());
  }
  bool operator==(const Number &other) const;
};

struct Element {
  static Element ofInteger(int64_t low, int64_t high);
  static Element ofNumber(Number number);
  static Element ofZero(Type type);
  /// Of an `IntegerAttr`, a `FloatAttr` or the two parts of a complex number.
  static Element ofConstant(Attribute constant);

  bool operator==(const Element &) const = default;
  bool isKnown() const { return number || low == high; }
  bool is(int64_t value) const {
    return number ? *number == Number(static_cast<double>(value))
                  : low == value && high == value;
  }
  bool isFinite() const { return number ? number->isFinite() : !mayBeNan; }
  /// Whether this is `before` again, to which the caller gave its `copy`.
  bool isStill(const Element &before) const;
  /// Takes on what `other` was computed from.
  void inherit(const Element &other);
  /// Notes that `op` moved this out of the padding.
  Element strayed(Operation *op) const;
  /// What holds for this and for `other`. With `widen`, a chain of joins ends.
  Element join(const Element &other, bool widen = false) const;

  /// An integer's signed range.
  int64_t low = INT64_MIN, high = INT64_MAX;
  Position position;
  std::optional<Number> number;
  bool isNonNegative = false;
  /// A float that is not known counts as finite, unless it was computed from a
  /// known one that is not.
  bool mayBeNan = false;
  /// It is a large number that the program chose in order to hide an element.
  bool isFill = false;
  Copy copy;
  Total total;
  /// The terms of the sum that gave it, over what it was just divided by.
  double terms = 1;

  // These pass from operands to results.
  bool dependsOnData = false;
  /// A constant has scaled it down, and so it may be a part of a mean.
  bool wasDivided = false;
  /// It was computed from what this source's padding holds.
  const Source *padded = nullptr;
  Leak leak;
};

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_ELEMENT_H
