#include "Ptx/Symbols.h"

#include "Support/Text.h"

namespace shoal::sim::ptx {

static uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Appends a variable to a space that has `size` bytes, and gives its offset.
static uint64_t place(const Variable &variable, uint64_t &size) {
  uint64_t offset = alignUp(size, variable.alignment);
  size = offset + variable.bytes;
  return offset;
}

Symbols::Symbols(const Declarations &declarations, Kernel &kernel)
    : declarations(declarations), kernel(kernel),
      outside{{"_", {SinkSlot}}, {"%laneid", {LaneSlot}}} {
  outside["WARP_SZ"] = {literal(warpSize)};
  for (Slot axis = 0; axis < 3; ++axis) {
    char letter = "xyz"[axis];
    outside[concat("%tid.", letter)] = {ThreadSlot + axis};
    outside[concat("%ctaid.", letter)] = {BlockSlot + axis};
    outside[concat("%ntid.", letter)] = {BlockSizeSlot + axis};
    outside[concat("%nctaid.", letter)] = {GridSizeSlot + axis};
  }
}

Slot Symbols::addConstant(uint64_t value, int global) {
  return kernel.constants.emplace_back(Constant{addRegister(), value, global})
      .slot;
}

Slot Symbols::literal(uint64_t value) {
  auto [entry, isNew] = literals.try_emplace(value);
  return isNew ? entry->second = addConstant(value) : entry->second;
}

Symbol Symbols::addParameter(const Variable &variable) {
  uint64_t size = kernel.parameters.empty() ? 0 : kernel.parameters.back().end;
  uint64_t offset = place(variable, size);
  kernel.parameters.push_back({offset, size});
  return {literal(offset), Space::Parameter};
}

Symbol Symbols::addLocal(const Variable &variable) {
  return {literal(place(variable, kernel.localBytes)), Space::Local};
}

Symbol Symbols::addShared(const Variable &variable) {
  auto [entry, isNew] = shared.try_emplace(variable.name.data());
  if (isNew)
    entry->second = {variable.bytes
                         ? literal(place(variable, kernel.sharedBytes))
                         : dynamicShared.emplace_back(addRegister()),
                     Space::Shared};
  return entry->second;
}

std::optional<Symbol> Symbols::findOutside(std::string_view name) {
  if (auto found = outside.find(name); found != outside.end())
    return found->second;
  if (auto found = declarations.shared.find(name);
      found != declarations.shared.end())
    return addShared(found->second);
  auto found = declarations.globals.find(name);
  if (found == declarations.globals.end())
    return std::nullopt;
  return outside[std::string(name)] = {addConstant(0, found->second),
                                       Space::Global};
}

void Symbols::finish() {
  if (!dynamicShared.empty())
    kernel.sharedBytes = alignUp(kernel.sharedBytes, 16);
  for (Slot slot : dynamicShared)
    kernel.constants.push_back({slot, kernel.sharedBytes});
}

} // namespace shoal::sim::ptx
