#ifndef SHOAL_TOOLS_SIM_PTX_SYMBOLS_H
#define SHOAL_TOOLS_SIM_PTX_SYMBOLS_H

#include "Ptx/Declarations.h"

namespace shoal::sim::ptx {

/// A register, or a constant that holds the address of a variable in `space`.
struct Symbol {
  Slot slot;
  Space space = Space::Generic;
};

using Scope = std::map<std::string, Symbol, std::less<>>;

/// Gives out the slots and the memory of one kernel.
class Symbols {
public:
  Symbols(const Declarations &declarations, Kernel &kernel);

  Slot addRegister() { return kernel.slots++; }
  Slot literal(uint64_t value);
  Symbol addParameter(const Variable &variable);
  Symbol addLocal(const Variable &variable);
  /// A declaration that is read again, in a second call, keeps its place.
  Symbol addShared(const Variable &variable);
  /// A special register, or a variable of the module.
  std::optional<Symbol> findOutside(std::string_view name);
  /// Places dynamic shared memory, once all static memory is known.
  void finish();

private:
  Slot addConstant(uint64_t value, int global = -1);

  const Declarations &declarations;
  Kernel &kernel;
  Scope outside;
  std::map<uint64_t, Slot> literals;
  std::map<const char *, Symbol> shared;
  std::vector<Slot> dynamicShared;
};

} // namespace shoal::sim::ptx

#endif
