/// \file
/// Reads and prints the compile options as MLIR's pass options.

#include "OptionTable.h"
#include "shoal/Compiler/Passes.h"
#include "shoal/Dialect/Shoal/Types.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Transforms/Costs/Passes.h"

namespace mlir::shoal {

std::string OptionInfo::spell() const {
  if (option.valueName.empty())
    return getName().str();
  StringRef text = value, quote;
  // A target's JSON has its own braces.
  if (!text.starts_with("{\"") && text.find_first_of(" {}()[]'\"") != text.npos)
    quote = text.contains('"') ? "'" : "\"";
  return (getName() + "=" + quote + text + quote).str();
}

std::string printOptions(CompileOptions options, OptionKind kind) {
  SmallVector<std::string> words;
  for (const OptionInfo &info : getOptionTable(options))
    if (!info.value.empty() && info.kind <= kind)
      words.push_back(info.spell());
  return llvm::join(words, " ");
}

raw_ostream &operator<<(raw_ostream &stream, const CompileOptions &options) {
  return stream << "{" << printOptions(options, OptionKind::Any) << "}";
}

PipelineOptions::PipelineOptions() {
  for (const OptionInfo &info : table)
    if (llvm::cl::desc help(info.option.help); info.option.valueName.empty())
      switches.emplace_back(*this, info.getName(), help);
    else
      texts.emplace_back(*this, info.getName(), help,
                         llvm::cl::value_desc(info.option.valueName));
}

LogicalResult PipelineOptions::parseFromString(StringRef text,
                                               raw_ostream &errors) {
  if (failed(PassOptions::parseFromString(text, errors))) {
    errors << "expected the options ";
    llvm::interleaveComma(
        llvm::map_range(table, std::mem_fn(&OptionInfo::getName)), errors);
    errors << "\n";
    return failure();
  }
  std::vector<std::string> words;
  for (const Option<bool> &option : switches)
    if (option)
      words.push_back(
          ((option.ArgStr == "O0" ? "-" : "--") + option.ArgStr).str());
  for (const Option<std::string> &option : texts)
    if (option.hasValue())
      words.push_back(("--" + option.ArgStr + "=").str() +
                      (option.ArgStr == "target" ? restoreBraces(option)
                                                 : option.getValue()));
  try {
    runtime::applyOptions(describeOptions(values), words);
  } catch (const runtime::Error &error) {
    errors << error.what() << "\n";
    return failure();
  }
  return success();
}

} // namespace mlir::shoal

bool llvm::cl::parser<mlir::shoal::CompileOptions>::parse(
    Option &, StringRef, StringRef text, parser_data_type &options) {
  mlir::shoal::PipelineOptions parsed;
  bool hasFailed = failed(parsed.parseFromString(text));
  options = parsed.values;
  return hasFailed;
}
