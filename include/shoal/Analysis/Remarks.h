/// \file
/// How a pass says that it made a rewrite, or why it did not.

#ifndef SHOAL_ANALYSIS_REMARKS_H
#define SHOAL_ANALYSIS_REMARKS_H

#include "shoal/Dialect/Shoal/TargetAttrs.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::shoal {

/// Is silent unless the module has `shoal.remarks`.
template <typename... Parts>
void remarkOn(Operation *op, StringRef verdict, StringRef rewrite,
              const Parts &...parts) {
  auto module = op->getParentOfType<ModuleOp>();
  if (!module || !module->hasAttr(remarksAttrName))
    return;
  InFlightDiagnostic remark = emitRemark(op->getLoc());
  remark << verdict << " " << rewrite << ": ";
  auto append = [&]<typename Part>(const Part &part) {
    if constexpr (std::is_floating_point_v<Part>)
      remark << llvm::formatv("{0:f1}", part).str();
    else
      remark << part;
  };
  (append(parts), ...);
}

/// Says "made REWRITE: PARTS" at `op`, which must still be in its module.
/// Floats get one decimal.
template <typename... Parts>
void remarkMade(Operation *op, StringRef rewrite, const Parts &...parts) {
  remarkOn(op, "made", rewrite, parts...);
}

/// Says "declined REWRITE: REASON" at `op`.
template <typename... Parts>
void remarkDeclined(Operation *op, StringRef rewrite, const Parts &...reason) {
  remarkOn(op, "declined", rewrite, reason...);
}

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_REMARKS_H
