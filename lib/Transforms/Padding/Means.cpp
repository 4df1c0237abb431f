#include "Means.h"

namespace mlir::shoal::padding {
namespace {

/// A constant may have been rounded to f32.
bool isNear(double a, double b) { return std::abs(a - b) <= 0x1p-23 * b; }

/// The numbers that a total may be divided by.
struct Counts {
  explicit Counts(const Total &total)
      : piece(static_cast<double>(total.source->piece)),
        parts(static_cast<double>(total.source->parts)),
        size(static_cast<double>(total.source->size)), total(total) {}

  bool isReal(double divisor) const {
    double real = total.count / piece * size;
    return isNear(divisor, size) || isNear(divisor, real) ||
           isNear(divisor, real * total.inner);
  }

  /// Whether `divisor` counts the terms of so many `pieces`.
  bool isPadded(double divisor, double pieces) const {
    if (isNear(divisor, total.count * pieces))
      return true;
    // A variance divides by one less than the real count.
    if (isReal(divisor) || isReal(divisor + 1))
      return false;
    return isNear(divisor, total.count * total.inner * pieces) ||
           (total.isLatest && isNear(divisor, piece * pieces));
  }

  /// Whether it counts those of all pieces, of this cut or of more.
  bool isAllPadded(double divisor) const {
    int64_t others = total.source->replicas / total.source->parts;
    double more = std::round(divisor / (total.count * parts));
    return isPadded(divisor, parts) ||
           (more > 1 && isNear(divisor, total.count * parts * more) &&
            std::fmod(others, more) == 0);
  }

  double piece, parts, size;
  const Total &total;
};

void refuse(Element &element, Operation *op) {
  element.leak = {op, element.total.source, /*isMean=*/true};
}

/// The zero of a replica with no rows changes no sum, so its leak would be
/// lost.
void refuseOnAll(Element &element, Operation *op) {
  element.total.countsPadding = op;
  refuse(element, op);
}

} // namespace

void noteSum(Element &element, Operation *op) {
  if (element.terms < 1 &&
      isNear(element.terms * Counts(element.total).parts, 1))
    refuseOnAll(element, op);
}

void noteDivision(Element &element, double divisor, Operation *op) {
  element.wasDivided = true;
  Total &total = element.total;
  if (!total)
    return;
  total.divisor *= divisor;
  Counts counts(total);
  bool averagesMeans = std::exchange(total.joinsMeans, false) &&
                       total.isLatest && divisor == counts.parts;
  if (averagesMeans || counts.isAllPadded(total.divisor))
    refuseOnAll(element, op);
  else if (!total.isJoined && counts.isPadded(total.divisor, 1))
    refuse(element, op);
}

void noteFactor(Element &element, double factor, Operation *op) {
  element.wasDivided |= factor < 1;
  Total &total = element.total;
  if (!total)
    return;
  total.factor *= factor;
  // Rates and weights, such as 0.01 or 0.25, are written with few digits.
  bool isRate = isNear(std::round(factor * 1e4), factor * 1e4);
  if (Counts counts(total);
      !isRate && counts.isAllPadded(total.divisor / factor))
    refuseOnAll(element, op);
}

void noteJoin(Element &element, bool wasDivided, bool isMean, Operation *op) {
  Total &total = element.total;
  Counts counts(total);
  total.isJoined = true;
  // Means of pieces that differ in length do not weigh the same.
  bool isWeighed = counts.isReal(total.divisor / total.factor * counts.parts);
  total.joinsMeans = (wasDivided || counts.piece == 1) && !isWeighed;
  if (total.countsPadding)
    refuse(element, total.countsPadding);
  else if (isMean && total.joinsMeans)
    refuse(element, op);
}

} // namespace mlir::shoal::padding
