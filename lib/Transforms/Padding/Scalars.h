/// \file
/// What scalar ops make of what is known of their operands.

#ifndef SHOAL_TRANSFORMS_PADDING_SCALARS_H
#define SHOAL_TRANSFORMS_PADDING_SCALARS_H

#include "Element.h"

namespace mlir::shoal::padding {

/// Asks that the indices from `index` on be looked at apart from those before.
/// The axis is as in `Position`.
using Split = function_ref<void(int axis, int64_t index)>;

/// Asks for the split at which an integer with `position` reaches `threshold`.
void splitAtValue(Position position, int64_t threshold, Split split);
/// Narrows the range of an integer with a position to that of these indices.
void confine(Element &element, int64_t first, int64_t last);

/// Any result of `op`, which takes and gives scalars and has no region.
Element evaluate(Operation *op, ArrayRef<Element> x, Split split);
/// Combines two values of `type` as a reduction of that kind does.
Element combine(Kind kind, const Element &a, const Element &b, Type type);

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_SCALARS_H
