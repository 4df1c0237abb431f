#include "shoal/Dialect/Nccl/Nccl.h"
#include "shoal/Transforms/Check/Passes.h"

#include "mlir/IR/Verifier.h"

namespace mlir::shoal {
#define GEN_PASS_DEF_CONFIGUREPASS
#include "shoal/Transforms/Check/Passes.h.inc"
namespace {

LogicalResult setReplicas(ModuleOp module, int64_t wanted) {
  if (wanted == 0)
    wanted = getReplicas(module).value_or(0);
  if (wanted == 0)
    return requireReplicas(module);
  if (std::optional<int64_t> own = getReplicas(module); own && *own != wanted)
    return emitError(module.getLoc())
           << "expected " << *own << " replicas, as shoal.replicas says, but "
           << "the option 'replicas' gives " << wanted;
  module->setAttr(replicasAttrName, Builder(module).getI64IntegerAttr(wanted));
  // The verifiers now know the count, and later passes trust them.
  return verify(module);
}

LogicalResult setExtensions(ModuleOp module, StringRef names) {
  std::optional<nccl::Extensions> offered = nccl::symbolizeExtensions(names);
  if (!offered)
    return emitError(module.getLoc())
           << "expected names of nccl extensions, but got '" << names << "'";
  auto own =
      module->getAttrOfType<nccl::ExtensionsAttr>(nccl::extensionsAttrName);
  if (!own)
    module->setAttr(nccl::extensionsAttrName,
                    nccl::ExtensionsAttr::get(module.getContext(), *offered));
  else if (!bitEnumContainsAll(*offered, own.getValue()))
    return emitError(module.getLoc())
           << "expected only extensions that this target offers (" << names
           << "), but the module has " << stringifyExtensions(own.getValue())
           << "; lower the program again for this target";
  return success();
}

struct ConfigurePass final : impl::ConfigurePassBase<ConfigurePass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(setExtensions(getOperation(), extensions)) ||
        failed(setReplicas(getOperation(), replicas)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::shoal
