/// \file
/// Gets a user's file ready for MLIR's parser.

#ifndef SHOAL_COMPILER_SOURCE_H
#define SHOAL_COMPILER_SOURCE_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::shoal {

/// Text loses its byte-order mark, and becomes UTF-8 if that says UTF-16.
std::unique_ptr<llvm::MemoryBuffer>
decodeText(std::unique_ptr<llvm::MemoryBuffer> source);

/// Decodes text, and throws a `runtime::Error` if it nests too deeply for the
/// parser.
std::unique_ptr<llvm::MemoryBuffer>
prepareSource(std::unique_ptr<llvm::MemoryBuffer> source);

/// Reads and prepares a file, or standard input for "-". Throws a
/// `runtime::Error` if it cannot be read.
std::unique_ptr<llvm::MemoryBuffer> readSource(const std::string &path);

/// Runs `work`, which must not throw, on a stack that is deep enough for MLIR's
/// recursion over any program within the limits.
void runOnLargeStack(llvm::function_ref<void()> work);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_SOURCE_H
