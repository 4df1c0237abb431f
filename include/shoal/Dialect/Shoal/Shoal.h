/// \file
/// The `shoal` dialect.

#ifndef SHOAL_DIALECT_SHOAL_SHOAL_H
#define SHOAL_DIALECT_SHOAL_SHOAL_H

#include "shoal/Dialect/Shoal/Types.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::shoal {

/// On a module: the number of replicas.
constexpr StringLiteral replicasAttrName = "shoal.replicas";

/// On the entry function's arguments and results; see `docs/guide/programs.md`.
constexpr StringLiteral sharedAttrName = "shoal.shared";
constexpr StringLiteral splitAttrName = "shoal.split";
constexpr StringLiteral nextAttrName = "shoal.next";
constexpr StringLiteral streamAttrName = "shoal.stream";
constexpr StringLiteral nameAttrName = "shoal.name";

/// On a function with no body: the C symbol, if that is not its own name.
constexpr StringLiteral symbolAttrName = "shoal.symbol";

/// On the arguments that lowering adds: the memory for a result, and the pool.
constexpr StringLiteral outputAttrName = "shoal.output";
constexpr StringLiteral poolAttrName = "shoal.pool";
/// On a function whose pool is planned: its size, and the least it could be.
constexpr StringLiteral poolBytesAttrName = "shoal.pool_bytes";
constexpr StringLiteral poolLowerBoundAttrName = "shoal.pool_lower_bound_bytes";

/// The replica count of the module that is or holds `op`, if it has one.
std::optional<int64_t> getReplicas(Operation *op);
/// Reports an error if that module has none.
LogicalResult requireReplicas(Operation *op);

/// The deepest that regions and calls may nest.
constexpr int maxNesting = 128;

/// The shape of each of the `k` pieces that `shoal.slice` cuts `whole` into.
SmallVector<int64_t> getPieceShape(ArrayRef<int64_t> whole,
                                   std::optional<int64_t> dim, int64_t k);

/// A shape seen as three dimensions: before, along and after the one that is
/// cut. Without `dim`, all elements lie along it.
struct CutShape {
  CutShape(ArrayRef<int64_t> shape, std::optional<int64_t> dim);

  /// Whether `k` pieces are whole and lie one after another.
  bool hasPlainPieces(int64_t k) const { return outer == 1 && size % k == 0; }

  int64_t outer, size, inner;
};

/// How a `GroupAttr` is spelled.
enum class GroupForm { All, None, Consecutive, Orthogonal, Strided, Listed };

/// The other replicas' data, as something that an op can read.
struct PeersResource : SideEffects::Resource::Base<PeersResource> {
  StringRef getName() final { return "Peers"; }
};

} // namespace mlir::shoal

#include "shoal/Dialect/Shoal/ShoalDialect.h.inc"
#include "shoal/Dialect/Shoal/ShoalEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "shoal/Dialect/Shoal/ShoalAttrs.h.inc"
#include "shoal/Dialect/Shoal/ShoalInterfaces.h.inc"
#define GET_OP_CLASSES
#include "shoal/Dialect/Shoal/ShoalOps.h.inc"

#endif // SHOAL_DIALECT_SHOAL_SHOAL_H
