/// \file
/// The passes that `Passes.td` describes.

#ifndef SHOAL_COMPILER_PASSES_H
#define SHOAL_COMPILER_PASSES_H

#include "shoal/Compiler/Options.h"

#include "mlir/Pass/Pass.h"

/// Lets a pass take `{replicas=4 O0}` as one option.
template <>
class llvm::cl::parser<mlir::shoal::CompileOptions>
    : public basic_parser<mlir::shoal::CompileOptions> {
public:
  using basic_parser::basic_parser;
  /// Returns whether it has failed.
  bool parse(Option &, StringRef, StringRef text, parser_data_type &options);
  void printOptionDiff(const Option &option, const parser_data_type &,
                       const OptVal &, size_t width) const {
    printOptionNoValue(option, width);
  }
};

namespace mlir::shoal {
/// Prints what that parser reads.
raw_ostream &operator<<(raw_ostream &stream, const CompileOptions &options);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shoal/Compiler/Passes.h.inc"
} // namespace mlir::shoal

#endif // SHOAL_COMPILER_PASSES_H
