/// \file
/// Read-only data of the host program.

#ifndef SHOAL_TARGET_HOST_GLOBALS_H
#define SHOAL_TARGET_HOST_GLOBALS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

#include <variant>

namespace mlir::shoal {

/// Adds private constants to a module, under names that nothing else has.
class Globals {
public:
  /// A word, or the address of a global.
  using Field = std::variant<int64_t, LLVM::GlobalOp>;

  explicit Globals(ModuleOp module) : symbols(module) {}

  LLVM::GlobalOp addBytes(Location loc, StringRef stem, StringRef bytes);
  LLVM::GlobalOp addWords(Location loc, StringRef stem,
                          ArrayRef<int64_t> words);
  LLVM::GlobalOp addRecord(Location loc, StringRef stem,
                           ArrayRef<Field> fields);
  /// The words, and after them a pointer to a copy of `text` as a C string.
  LLVM::GlobalOp addWordsAndText(Location loc, StringRef stem,
                                 ArrayRef<int64_t> words, StringRef text);

private:
  LLVM::GlobalOp add(Location loc, StringRef stem, Type type, Attribute value);

  SymbolTable symbols;
  int64_t count = 0;
};

} // namespace mlir::shoal

#endif // SHOAL_TARGET_HOST_GLOBALS_H
