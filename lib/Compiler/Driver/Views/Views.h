/// \file
/// The files that show a predicted step: a trace and a page.

#ifndef SHOAL_COMPILER_DRIVER_VIEWS_VIEWS_H
#define SHOAL_COMPILER_DRIVER_VIEWS_VIEWS_H

#include "shoal/Analysis/Prediction.h"
#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Runtime/Trace/TraceFile.h"
#include "shoal/Support/OutputFiles.h"

#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::shoal {

/// Adds to `files` those that the options ask for. `source` is the program's
/// text, if that is at hand. Reports an error if one cannot be written.
LogicalResult writeViews(ModuleOp lowered, const runtime::Manifest &manifest,
                         const CompileOptions &options,
                         llvm::MemoryBufferRef source,
                         runtime::OutputFiles &files);

/// Returns the HTML page. `events` has an entry for each span of `prediction`.
std::string printPage(func::FuncOp entry, const runtime::Manifest &manifest,
                      const Prediction &prediction,
                      ArrayRef<runtime::TraceEvent> events,
                      llvm::MemoryBufferRef source);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_DRIVER_VIEWS_VIEWS_H
