/// \file
/// A tool from its first word to its exit status.

#include "Support/Signals.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/CommandLine.h"
#include "shoal/Support/OutputFiles.h"

#include <algorithm>
#include <fcntl.h>
#include <iostream>
#include <unistd.h>

namespace shoal::runtime {

/// Prints `text` from column `indent`, where the line is now, within 80.
static void printWrapped(const std::string &text, size_t indent) {
  std::istringstream words(text);
  size_t column = indent;
  for (std::string word; words >> word; column += word.size()) {
    if (column > indent && column + 1 + word.size() > 80) {
      std::cout << '\n' << std::string(indent, ' ');
      column = indent;
    } else if (column > indent) {
      std::cout << ' ';
      ++column;
    }
    std::cout << word;
  }
  std::cout << '\n';
}

static void printHelp(const Tool &tool, std::span<const Option> options) {
  constexpr size_t indent = 24;
  std::cout << "Usage: " << tool.name << " FILE [OPTION]...\n\n";
  printWrapped(tool.summary, 0);
  std::cout << "\nOptions:\n";
  for (const Option &option : options) {
    std::string usage = "  " + option.flag;
    if (!option.valueName.empty())
      usage += " " + option.valueName;
    if (usage.size() + 2 > indent)
      usage += "\n" + std::string(indent, ' ');
    else
      usage.resize(indent, ' ');
    std::cout << usage;
    printWrapped(option.help, indent);
  }
  std::cout << "\nThe exit status is 0, or 1 with a message on standard "
               "error.\n";
}

static void dispatch(const Tool &tool, std::vector<std::string> words) {
  bool help = false, version = false;
  std::vector<Option> options = tool.options;
  options.push_back({"--help", "", "Print this text.",
                     [&](const std::string &) { help = true; }});
  options.push_back({"--version", "", "Print the version.",
                     [&](const std::string &) { version = true; }});
  if (!words.empty() && words.front() == "-h")
    words.front() = "--help";

  std::vector<std::string> files = applyOptions(options, words);
  if (help)
    printHelp(tool, options);
  else if (version)
    std::cout << tool.name << " " SHOAL_VERSION "\n";
  else if (files.empty())
    fail("expected a file, but got none; --help explains the usage");
  else if (files.size() > 1)
    fail("expected one file, but got '", files[0], "' and '", files[1], "'");
  else {
    OutputFiles::protect(files.front());
    tool.body(files.front());
  }
  if (!std::cout.flush())
    fail("cannot write to standard output");
}

/// If a standard stream is closed, the next file would get its number and with
/// it what is printed. This takes the number, and still lets writes fail.
static void holdStandardStreams() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number)
    if (fcntl(number, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);
}

int runGuarded(const std::string &name, const std::function<void()> &body) {
  holdStandardStreams();
  exitOnSignals(name);
  try {
    body();
    return 0;
  } catch (const Error &error) {
    // An empty message stands for one that has been printed already.
    if (*error.what())
      std::cerr << concat(name, ": error: ", error.what(), '\n');
  } catch (const std::bad_alloc &) {
    std::cerr << name << ": error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << name << ": error: internal error: " << error.what() << '\n';
  }
  return 1;
}

int runTool(const Tool &tool, int argc, char **argv) {
  return runGuarded(tool.name, [&] {
    dispatch(tool, {argv + std::min(argc, 1), argv + argc});
  });
}

} // namespace shoal::runtime
