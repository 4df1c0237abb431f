/// \file
/// The attributes by which a module says how far it has been compiled, and what
/// has been chosen for it.

#ifndef SHOAL_DIALECT_SHOAL_PLAN_H
#define SHOAL_DIALECT_SHOAL_PLAN_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::shoal {

/// The stages in their order. `Input` stands for the program as it was written.
enum class CompileStage {
  Input,
  Prepare,
  Distribute,
  Fuse,
  Schedule,
  Plan,
  Emit
};
constexpr StringLiteral stageNames[] = {
    "input", "prepare", "distribute", "fuse", "schedule", "plan", "emit"};

/// The name of the last stage that the module has been through.
constexpr StringLiteral stageAttrName = "shoal.stage";
/// The manifest as JSON, once the calls that it describes have been emitted.
constexpr StringLiteral manifestAttrName = "shoal.manifest";
/// A dictionary with the entries of a `Plan`.
constexpr StringLiteral planAttrName = "shoal.plan";

/// What the search, or a user, has chosen. Each entry takes the place of a
/// pass's option, and passes never write one.
struct Plan {
  using Entry = std::optional<int64_t>;

  /// Reads the plan of the verified module that is or holds `op`.
  static Plan of(Operation *op);
  void attachTo(ModuleOp module) const;

  /// For `shoal-shard-state`.
  Entry shardState, shardChunkBytes, blocks;
  /// For the passes that schedule. If `moveCalls` is 0, calls keep their
  /// places.
  Entry moveCalls, bucketBytes, poolBytes, spareBytes;
};

struct PlanField {
  StringLiteral name;
  Plan::Entry Plan::*entry;
  /// The least value is always 0.
  int64_t most = int64_t(1) << 60;
};

constexpr PlanField planFields[] = {
    {"shard_state", &Plan::shardState, 3},
    {"shard_chunk_bytes", &Plan::shardChunkBytes},
    {"blocks", &Plan::blocks},
    {"move_calls", &Plan::moveCalls, 1},
    {"bucket_bytes", &Plan::bucketBytes},
    {"pool_bytes", &Plan::poolBytes},
    {"spare_bytes", &Plan::spareBytes}};

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_PLAN_H
