/// \file
/// The instruction-set extensions that compiled code may use.

#ifndef SHOAL_SUPPORT_CPUFEATURES_H
#define SHOAL_SUPPORT_CPUFEATURES_H

#include <string>
#include <string_view>
#include <vector>

namespace shoal::runtime {

/// Returns LLVM's name for each extension that the runtime can look for. Code
/// must use no other, since nothing would stop it on a processor without it.
std::vector<std::string> knownCpuFeatures();

/// Whether `name` is known, and both this processor and the operating system
/// support it.
bool hasCpuFeature(std::string_view name);

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_CPUFEATURES_H
