/// \file
/// The scalar steps of keeping a total of f32, real or complex, in f64.

#ifndef SHOAL_TRANSFORMS_UTILS_WIDETOTALS_H
#define SHOAL_TRANSFORMS_UTILS_WIDETOTALS_H

#include "mlir/IR/Builders.h"

namespace mlir::shoal {

/// Whether a scalar type is f32, or complex with such parts.
bool hasF32Parts(Type type);
Type getTypeInF64(Type narrow);
Value toF64(ImplicitLocOpBuilder &b, Value narrow);
Value toF32(ImplicitLocOpBuilder &b, Value wide);
Value addInF64(ImplicitLocOpBuilder &b, Value wide, Value narrow);

/// The total of no terms. That is -0, since 0 + -0 is not -0.
Value createEmptySum(ImplicitLocOpBuilder &b, Type narrow);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_WIDETOTALS_H
