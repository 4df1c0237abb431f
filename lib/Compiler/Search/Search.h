/// \file
/// The search driver, which makes every choice that needs trials.

#ifndef SHOAL_COMPILER_SEARCH_SEARCH_H
#define SHOAL_COMPILER_SEARCH_SEARCH_H

#include "Compiler/Pipelines/Stages.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

/// Adds the stages from after `done` to `plan`. The search takes the place of
/// those that it must try, so that the winning trial is not run again.
void addLowering(OpPassManager &passes, const CompileOptions &options,
                 CompileStage done = CompileStage::Input);

/// Returns the bytes of the arguments and the constants of a function on
/// buffers. That is its peak once the pool is among the arguments.
int64_t getResidentBytes(func::FuncOp entry);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_SEARCH_SEARCH_H
