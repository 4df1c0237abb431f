/// \file
/// The choices of the search, and what they try their candidates with.

#ifndef SHOAL_COMPILER_SEARCH_TRIALS_H
#define SHOAL_COMPILER_SEARCH_TRIALS_H

#include "Search.h"

namespace mlir::shoal {

/// Trials run on the module itself, since only there do MLIR's printing and
/// timing see them. A choice keeps a copy to go back to.
struct Trials {
  LogicalResult run(CompileStage stage,
                    StagePart part = StagePart::Whole) const;
  /// Runs the remaining stages, with the choices that come up in them.
  LogicalResult finish() const;
  /// Gives the module the contents of `other`, and returns what it had.
  OwningOpRef<ModuleOp> exchange(OwningOpRef<ModuleOp> other) const;
  /// Returns the same trials, but for writing no files.
  Trials withoutDumps() const;

  mutable ModuleOp module;
  CompileOptions options;
  RunPasses runPasses;
  /// The limit that the schedule aims for, or 0.
  int64_t memoryLimit = options.memoryLimit;
};

/// Returns the function of a module that has been through `distribute`'s head.
inline func::FuncOp getOnlyFunction(ModuleOp module) {
  return *module.getOps<func::FuncOp>().begin();
}

/// A choice starts after the head of its stage. It adds to the plan, and leaves
/// the module at the end of that stage or of a later one.

/// At stage 3, takes the most blocks that fit the limit, with smaller chunks if
/// that is needed.
LogicalResult chooseBlocks(const Trials &trials);
/// Takes the roomiest schedule whose pool fits. With no limit, it allows a
/// tenth over the present need.
LogicalResult chooseSchedule(const Trials &trials);

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_SEARCH_TRIALS_H
