/// \file
/// Checks that run with the step.

#ifndef SHOAL_TRANSFORMS_UTILS_ASSERTS_H
#define SHOAL_TRANSFORMS_UTILS_ASSERTS_H

#include "Transforms/Utils/TensorBuilder.h"

namespace mlir::shoal {

/// Fails the step unless `condition` holds, which is an `i1` or a tensor of
/// them. With no `message`, the failure is that of a `shoal.assume_shared`.
void createAssert(TensorBuilder &builder, Value condition, StringAttr message);

} // namespace mlir::shoal

#endif // SHOAL_TRANSFORMS_UTILS_ASSERTS_H
