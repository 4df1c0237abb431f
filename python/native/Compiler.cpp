#include "Compiler.h"

#include "shoal/CAPI/Compiler.h"
#include "shoal/Runtime/Error.h"

#include <memory>

namespace shoal::python {

using namespace runtime;

std::map<std::string, bool> compileFlags() {
  std::map<std::string, bool> flags;
  for (size_t index = 0; const char *text = shoalCompileFlag(index); ++index) {
    std::string flag = text;
    flags[flag.substr(0, flag.find('='))] = flag.ends_with('=');
  }
  return flags;
}

std::pair<Image, std::string> compile(std::string_view source,
                                      const std::string &name,
                                      const std::vector<std::string> &words) {
  std::vector<const char *> flags(words.size() + 1);
  for (size_t index = 0; index < words.size(); ++index) {
    if (words[index].find('\0') != std::string::npos)
      fail("expected options without null characters");
    flags[index] = words[index].c_str();
  }
  std::unique_ptr<ShoalCompilation, decltype(&shoalFreeCompilation)> result(
      shoalCompile(source.data(), source.size(), name.c_str(), flags.data()),
      shoalFreeCompilation);
  std::string diagnostics = shoalDiagnostics(result.get());
  diagnostics.erase(diagnostics.find_last_not_of(" \n") + 1);
  size_t size = 0;
  const char *file = shoalCompiledFile(result.get(), &size);
  if (!file)
    throw Error(diagnostics);
  return {deserialize({file, size}), diagnostics};
}

std::string compilerIdentity() { return shoalCompilerIdentity(); }

} // namespace shoal::python
