// The passes that keep state in sharded chunks.

#ifndef SHOAL_TRANSFORMS_SHARDING_PASSES_TD
#define SHOAL_TRANSFORMS_SHARDING_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar ShardingDialects = ["::mlir::shoal::ShoalDialect", "::mlir::affine::AffineDialect",
                           "::mlir::complex::ComplexDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];

def ShardStatePass : Pass<"shoal-shard-state", "::mlir::ModuleOp"> {
  let summary = "Runs the update of shared state on each replica's shard";
  let description = [{
    Needs one folded function with a replica count. Finds the elementwise work
    between all-reduced gradients and next state, packs tensors with the same
    update into chunks, and does that work once per chunk, on its shard. Leaves
    chunk ops, and arguments and results that hold several tensors each.

    Without a stage, it makes stage 1 of what the cost model says gains by it.
    The module's `shoal.plan` takes the place of `stage`, `chunk-bytes` and `blocks`.
  }];
  let options = [
    Option<"stage", "stage", "int64_t", "-1", "The stage, from 0 to 3">,
    Option<"members", "members", "int64_t", "0",
           "How many members of a group share one copy, if not all">,
    Option<"chunkBytes", "chunk-bytes", "int64_t", "0",
           "The size of a chunk, if it is not to be searched for">,
    Option<"blocks", "blocks", "int64_t", "0",
           "The number of shared blocks, if more than the least">,
    Option<"deterministic", "deterministic", "bool", "false",
           "Whether gradients are summed in rank order">,
    Option<"prepare", "prepare", "bool", "true",
           "Whether to make kernels and move reductions, which only the stage affects">,
    Option<"shard", "shard", "bool", "true", "Whether to do the rest">,
  ];
  let dependentDialects = ShardingDialects;
}

def VerifyChunksPass : Pass<"shoal-verify-chunks", "::mlir::ModuleOp"> {
  let summary = "Checks the order of chunk ops";
  let description = [{
    Follows each tensor of each chunk through its states. Rejects an illegal
    move, a read of a chunk that is not gathered or a use of what was read once
    it is released, a reduce before all tensors are ready, and an access with no
    block free. A loop or branch must leave every chunk as it found it.
  }];
}

def LowerChunksPass : Pass<"shoal-lower-chunks", "::mlir::ModuleOp"> {
  let summary = "Turns chunk ops into collectives and views";
  let description = [{
    Needs what `shoal-verify-chunks` accepts. An access becomes an all-gather
    with `shoal.pinned`, which is never merged with another or moved earlier, so
    the pool holds no more gathered chunks than there are blocks. A reduce
    becomes a reduce-scatter.
  }];
  let dependentDialects = ShardingDialects;
}

#endif // SHOAL_TRANSFORMS_SHARDING_PASSES_TD
