/// \file
/// What the command-line tools share: options, and how a tool ends.

#ifndef SHOAL_SUPPORT_COMMANDLINE_H
#define SHOAL_SUPPORT_COMMANDLINE_H

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace shoal::runtime {

struct Option {
  /// With its dashes: "--chunk-bytes", "-O0".
  std::string flag;
  /// What the help calls its value; empty for a switch.
  std::string valueName;
  std::string help;
  /// Takes the value, and throws an `Error` that says what it expected.
  std::function<void(const std::string &value)> set;
  bool repeats = false;
};

/// Applies `--flag value`, `--flag=value` and switches, and returns the words
/// that are none of those.
std::vector<std::string> applyOptions(std::span<const Option> options,
                                      std::span<const std::string> words);

/// A tool that takes one file.
struct Tool {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::function<void(const std::string &file)> body;
};

/// Runs the work of the tool called `name` and returns its exit status: 0, or 1
/// once an error or a signal has been reported.
int runGuarded(const std::string &name, const std::function<void()> &body);

/// The whole of a `main`: handles `--help` and `--version`, applies the
/// options and runs the body. Returns 0, or prints the error and returns 1.
int runTool(const Tool &tool, int argc, char **argv);

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_COMMANDLINE_H
