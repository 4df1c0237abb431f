/// \file
/// The `nccl` dialect.

#ifndef SHOAL_DIALECT_NCCL_NCCL_H
#define SHOAL_DIALECT_NCCL_NCCL_H

#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::nccl {

/// The order in which a rank issues its calls, as something an op can change.
struct OrderResource : SideEffects::Resource::Base<OrderResource> {
  StringRef getName() final { return "CallOrder"; }
};

} // namespace mlir::nccl

#include "shoal/Dialect/Nccl/NcclDialect.h.inc"
#include "shoal/Dialect/Nccl/NcclEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "shoal/Dialect/Nccl/NcclAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "shoal/Dialect/Nccl/NcclInterfaces.h.inc"
#include "shoal/Dialect/Nccl/NcclTypes.h.inc"
#define GET_OP_CLASSES
#include "shoal/Dialect/Nccl/NcclOps.h.inc"

namespace mlir::nccl {

/// On a module: an `ExtensionsAttr`.
constexpr StringLiteral extensionsAttrName = "nccl.extensions";

/// Whether the module that is or holds `op` declares all of `wanted`.
bool hasExtensions(Operation *op, Extensions wanted);

/// The kind that does `kind` on the bytes or parts of elements of `type`.
Kind getKindFor(shoal::Kind kind, Type type);

/// What a transport needs, beyond NCCL, to reduce with `kind`.
Extensions getExtensionsFor(Kind kind);

/// Whether `op` is a group, or a call that is in none.
bool isLaunch(Operation *op);

/// The split that `call` runs over.
shoal::GroupAttr getGroup(Call call, SymbolTableCollection &symbols);
/// The size of the largest group of that split.
int64_t getRanks(Call call, SymbolTableCollection &symbols);

/// The size of the larger buffer of `call` in a group of `ranks`, as NCCL would
/// count it: a 3-D buffer counts with the part that the call covers.
int64_t getLargerBytes(Call call, int64_t ranks);

} // namespace mlir::nccl

#endif // SHOAL_DIALECT_NCCL_NCCL_H
