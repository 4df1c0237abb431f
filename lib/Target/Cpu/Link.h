/// \file
/// From object files to an image's code.

#ifndef SHOAL_TARGET_CPU_LINK_H
#define SHOAL_TARGET_CPU_LINK_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::shoal {

/// Returns a shared object that needs nothing but libm, `memcpy`, `memmove` and
/// `memset`. It writes no file, and any thread may call it.
llvm::Expected<std::string> link(llvm::ArrayRef<std::string> objects);

} // namespace mlir::shoal

#endif // SHOAL_TARGET_CPU_LINK_H
