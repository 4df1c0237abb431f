/// \file
/// What a lowered module holds beside its function.

#ifndef SHOAL_CONVERSION_SHOALTONCCL_GLOBALCACHE_H
#define SHOAL_CONVERSION_SHOALTONCCL_GLOBALCACHE_H

#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Dialect/Shoal/BufferBuilder.h"

namespace mlir::shoal {

/// Makes each distinct communicator and constant once.
class GlobalCache {
public:
  explicit GlobalCache(ModuleOp module)
      : module(module), symbols(module), front(module.getBody()->begin()) {}

  FlatSymbolRefAttr getCommunicator(Grouped op);
  /// Returns a read-only buffer that holds `value`.
  Value getConstant(BufferBuilder &builder, ElementsAttr value);

private:
  FlatSymbolRefAttr add(Operation *symbol);

  ModuleOp module;
  SymbolTable symbols;
  Block::iterator front;
  DenseMap<Attribute, FlatSymbolRefAttr> communicators, constants;
};

} // namespace mlir::shoal

#endif // SHOAL_CONVERSION_SHOALTONCCL_GLOBALCACHE_H
