#include "shoal/Dialect/Shoal/Plan.h"

#include "mlir/IR/Builders.h"

namespace mlir::shoal {

Plan Plan::of(Operation *op) {
  Plan plan;
  Operation *module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  if (auto entries = module
                         ? module->getAttrOfType<DictionaryAttr>(planAttrName)
                         : nullptr)
    for (const PlanField &field : planFields)
      if (auto value = entries.getAs<IntegerAttr>(field.name))
        plan.*field.entry = value.getValue().getSExtValue();
  return plan;
}

void Plan::attachTo(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList entries;
  for (const PlanField &field : planFields)
    if (Entry value = this->*field.entry)
      entries.set(field.name, builder.getI64IntegerAttr(*value));
  if (!entries.empty())
    module->setAttr(planAttrName, builder.getDictionaryAttr(entries));
}

} // namespace mlir::shoal
