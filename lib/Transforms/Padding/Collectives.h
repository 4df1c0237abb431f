/// \file
/// What the ops on groups make of their members' grids.

#ifndef SHOAL_LIB_TRANSFORMS_PADDING_COLLECTIVES_H
#define SHOAL_LIB_TRANSFORMS_PADDING_COLLECTIVES_H

#include "Grid.h"

namespace mlir::shoal::padding {

/// Given the operand of each member of one group, returns each member's result,
/// or one for all. Equal operands must be one object. `root` is a member's, if
/// the op has one. The zeros that a cut itself adds are plain numbers.
std::vector<Grid> evaluateGrouped(Grouped op, ArrayRef<const Grid *> members,
                                  const Element &root);

} // namespace mlir::shoal::padding

#endif // SHOAL_LIB_TRANSFORMS_PADDING_COLLECTIVES_H
