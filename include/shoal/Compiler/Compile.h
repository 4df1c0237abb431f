/// \file
/// From a program to an image.

#ifndef SHOAL_COMPILER_COMPILE_H
#define SHOAL_COMPILER_COMPILE_H

#include "shoal/Compiler/Options.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Support/OutputFiles.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace mlir::shoal {

/// Compiles a program, or what any stage made of one. It reports through the
/// module's context, and leaves the module in no useful state.
std::optional<::shoal::runtime::Image> compile(ModuleOp module,
                                               const CompileOptions &options);

/// Compiles MLIR text or bytecode in a context of its own, and prints what it
/// has to report to `diagnostics`. The trace and the page that the options ask
/// for join `files`, or else are written at once.
std::optional<::shoal::runtime::Image>
compile(std::unique_ptr<llvm::MemoryBuffer> source,
        const CompileOptions &options, llvm::raw_ostream &diagnostics,
        ::shoal::runtime::OutputFiles *files = nullptr);

/// Hands back the memory that compiling left resident, about 100 MiB, for a
/// process that now only runs. It can still compile again.
void releaseCompilerMemory();

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_COMPILE_H
