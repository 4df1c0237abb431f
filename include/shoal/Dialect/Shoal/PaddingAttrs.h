/// \file
/// The attributes of results that `shoal-check-padding` acts on and removes.

#ifndef SHOAL_DIALECT_SHOAL_PADDINGATTRS_H
#define SHOAL_DIALECT_SHOAL_PADDINGATTRS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::shoal {

/// The dimensions whose cuts are to be shortened by the padding at their ends.
constexpr llvm::StringLiteral dropPaddingAttrName = "shoal.drop_padding";
/// Each row of the result must follow from the same row of the split arguments.
constexpr llvm::StringLiteral byRowsAttrName = "shoal.by_rows";

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_PADDINGATTRS_H
