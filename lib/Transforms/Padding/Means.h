/// \file
/// Tells when a sum along a padded dimension becomes a mean that counts the
/// padding. Each function notes what `op` did to get `element`.

#ifndef SHOAL_TRANSFORMS_PADDING_MEANS_H
#define SHOAL_TRANSFORMS_PADDING_MEANS_H

#include "Element.h"

namespace mlir::shoal::padding {

/// `op` sums along the padded dimension terms that may be divided already.
void noteSum(Element &element, Operation *op);
void noteDivision(Element &element, double divisor, Operation *op);
void noteFactor(Element &element, double factor, Operation *op);
/// `op` adds up the replicas' sums, of which one `wasDivided`.
void noteJoin(Element &element, bool wasDivided, bool isMean, Operation *op);

} // namespace mlir::shoal::padding

#endif // SHOAL_TRANSFORMS_PADDING_MEANS_H
