/// \file
/// The one description of the compile options, and their text in a pipeline.

#ifndef SHOAL_COMPILER_PIPELINES_OPTIONTABLE_H
#define SHOAL_COMPILER_PIPELINES_OPTIONTABLE_H

#include "shoal/Compiler/Options.h"
#include "shoal/Dialect/Shoal/Plan.h"

#include "mlir/Pass/PassOptions.h"

#include <list>

namespace mlir::shoal {

/// How far an option reaches. Each kind includes those before it.
enum class OptionKind {
  /// It changes what a program computes.
  Semantic,
  /// It changes the code, so a module records it between stages.
  Recorded,
  /// It may only name an output, or the processor, which no stage depends on.
  Any
};

struct OptionInfo {
  StringRef getName() const { return StringRef(option.flag).ltrim('-'); }
  /// As a pipeline takes it: `name=value`, or a switch's name.
  std::string spell() const;

  ::shoal::runtime::Option option;
  /// What it was when the table was made; empty if it was not given.
  std::string value;
  /// The first stage that it steers, if it comes too late after that.
  std::optional<CompileStage> stage = std::nullopt;
  OptionKind kind = OptionKind::Recorded;
  /// The default, if it can be given and must then win over a recorded value.
  StringRef unset = "";
};

/// Returns the table for `options`, which must outlive it.
std::vector<OptionInfo> getOptionTable(CompileOptions &options);

/// Spells the options of a kind that are not at their defaults.
std::string printOptions(CompileOptions options, OptionKind kind);

/// The options of every stage's pipeline.
class PipelineOptions : public PassPipelineOptions<PipelineOptions> {
public:
  PipelineOptions();
  /// `PassPipelineRegistration` calls this by name, as the base's is not
  /// virtual.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  LogicalResult parseFromString(StringRef text,
                                raw_ostream &errors = llvm::errs());

  CompileOptions values;

private:
  std::vector<OptionInfo> table = getOptionTable(values);
  std::list<Option<std::string>> texts;
  std::list<Option<bool>> switches;
};

} // namespace mlir::shoal

#endif // SHOAL_COMPILER_PIPELINES_OPTIONTABLE_H
