#include "Runtime/Image/Naming.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

std::string describe(std::string_view role, const Tensor &tensor) {
  return concat(tensor.location, tensor.location.empty() ? "" : ": ", role,
                " '", tensor.name, "'");
}

std::string listNames(std::span<const std::string> names) {
  constexpr size_t most = 8;
  std::string text;
  for (size_t i = 0; i < names.size() && i < most; ++i)
    text += concat(i > 0 ? ", '" : "'", names[i], "'");
  if (names.size() > most)
    text += concat(" and ", names.size() - most, " more");
  return names.empty() ? "none" : text;
}

std::string listNames(std::span<const Tensor> tensors) {
  std::vector<std::string> names;
  for (const Tensor &tensor : tensors)
    names.push_back(tensor.name);
  return listNames(names);
}

} // namespace shoal::runtime
