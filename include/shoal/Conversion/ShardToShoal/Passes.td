// The way in from upstream's `shard` dialect.

#ifndef SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_TD
#define SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertShardToShoalPass : Pass<"convert-shard-to-shoal", "::mlir::ModuleOp"> {
  let summary = "Turns what `shard-partition` leaves into `shoal` ops";
  let description = [{
    Needs a partitioned program, and leaves no op of the `shard` dialect. A device's
    linear index in the grid is its replica id, and the grid's size becomes
    `shoal.replicas`. Every collective on tensors is converted, as are `shard.shift`,
    `shard.update_halo` and the queries of the grid and of a device's place in it. Halos
    at the grid's edge keep their values.

    These are errors: grids of unknown or of different sizes; `bitwise_xor` and
    `generic` reductions; halo sizes that are not constants; and any other op of
    the dialect whose result is used, or that has effects.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::shoal::ShoalDialect", "::mlir::tensor::TensorDialect"];
}

#endif // SHOAL_CONVERSION_SHARDTOSHOAL_PASSES_TD
