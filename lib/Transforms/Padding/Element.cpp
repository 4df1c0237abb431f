#include "Element.h"

namespace mlir::shoal::padding {

bool Number::operator==(const Number &other) const {
  auto same = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  return same(real(), other.real()) && same(imag(), other.imag());
}

Element Element::ofInteger(int64_t low, int64_t high) {
  Element element;
  element.low = low;
  element.high = high;
  return element;
}

Element Element::ofNumber(Number number) {
  Element element;
  element.number = number;
  element.isNonNegative = number.real() >= 0 && number.imag() == 0;
  return element;
}

Element Element::ofZero(Type type) {
  return type.isIntOrIndex() ? ofInteger(0, 0) : ofNumber(0.0);
}

Element Element::ofConstant(Attribute constant) {
  if (auto integer = dyn_cast<IntegerAttr>(constant)) {
    int64_t value = integer.getValue().getSExtValue();
    return ofInteger(value, value);
  }
  auto get = [](Attribute part) {
    return cast<FloatAttr>(part).getValueAsDouble();
  };
  if (auto parts = dyn_cast<ArrayAttr>(constant))
    return ofNumber({get(parts[0]), get(parts[1])});
  return ofNumber(get(constant));
}

bool Element::isStill(const Element &before) const {
  return copy == before.copy || (isKnown() && number == before.number &&
                                 low == before.low && high == before.high);
}

void Element::inherit(const Element &other) {
  dependsOnData |= other.dependsOnData;
  wasDivided |= other.wasDivided;
  padded = either(padded, other.padded);
  if (!leak || (other.leak.isMean && !leak.isMean))
    leak = other.leak;
}

Element Element::strayed(Operation *op) const {
  Element result = *this;
  if (padded && !leak)
    result.leak = {op, padded};
  result.padded = nullptr;
  return result;
}

Element Element::join(const Element &other, bool widen) const {
  Element result = *this;
  result.inherit(other);
  if (other.low < low)
    result.low = widen ? INT64_MIN : other.low;
  if (other.high > high)
    result.high = widen ? INT64_MAX : other.high;
  if (position != other.position)
    result.position = {};
  if (number != other.number) {
    result.number = std::nullopt;
    // An infinity that the program spells out, as in a mask, is meant.
    for (const Element *one : {this, &other})
      result.mayBeNan |= !one->isFinite() && (one->padded || one->leak);
  }
  result.mayBeNan |= other.mayBeNan;
  result.isNonNegative &= other.isNonNegative;
  result.isFill &= other.isFill && result.isKnown();
  if (copy != other.copy)
    result.copy = {};
  result.total = either(total, other.total);
  if (terms != other.terms)
    result.terms = 1;
  return result;
}

} // namespace mlir::shoal::padding
