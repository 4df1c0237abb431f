/// \file
/// The bytes of a program's constants.

#ifndef SHOAL_TARGET_HOST_CONSTANTS_H
#define SHOAL_TARGET_HOST_CONSTANTS_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

class ConstantReader {
public:
  /// Reports an error if the global has no value, or if it and those read
  /// before are too much for one image.
  FailureOr<std::string> read(memref::GlobalOp global);

private:
  int64_t total = 0;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_CONSTANTS_H
