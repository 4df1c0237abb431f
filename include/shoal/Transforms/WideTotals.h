/// \file
/// The scalar steps of keeping a total of f32, real or complex, in f64.

#ifndef SHOAL_TRANSFORMS_WIDETOTALS_H
#define SHOAL_TRANSFORMS_WIDETOTALS_H

#include "mlir/IR/Builders.h"

namespace mlir::shoal {

Type getWideType(Type narrow);
Value toWide(ImplicitLocOpBuilder &b, Value narrow);
Value toNarrow(ImplicitLocOpBuilder &b, Value wide);
Value addToWide(ImplicitLocOpBuilder &b, Value wide, Value narrow);

/// The total of no terms. That is -0, since 0 + -0 is not -0.
Value createEmptySum(ImplicitLocOpBuilder &b, Type narrow);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_WIDETOTALS_H
