/// \file
/// The attributes by which a module says what it is being compiled for.

#ifndef SHOAL_DIALECT_SHOAL_TARGETATTRS_H
#define SHOAL_DIALECT_SHOAL_TARGETATTRS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::shoal {

/// A built-in target's name, or a target's JSON text. Without it, cpu.
constexpr llvm::StringLiteral targetAttrName = "shoal.target";
/// The back end, if that is not the target's default.
constexpr llvm::StringLiteral backendAttrName = "shoal.backend";
/// Matmuls may round their inputs to TF32.
constexpr llvm::StringLiteral tf32AttrName = "shoal.tf32";
/// The flags, among those that change results, that a module was lowered with.
constexpr llvm::StringLiteral loweredWithAttrName = "shoal.lowered_with";
/// Passes tell of each rewrite that they make or decline.
constexpr llvm::StringLiteral remarksAttrName = "shoal.remarks";

} // namespace mlir::shoal

#endif // SHOAL_DIALECT_SHOAL_TARGETATTRS_H
