// What a module declares, as the reader of function bodies needs it.

#ifndef SHOAL_TOOLS_SIM_PTX_DECLARATIONS_H
#define SHOAL_TOOLS_SIM_PTX_DECLARATIONS_H

#include "Ptx/Module.h"
#include "Ptx/Tokens.h"

#include <map>

namespace shoal::sim::ptx {

struct Variable {
  std::string_view name;
  uint64_t alignment = 1;
  /// Zero for an array of no stated length.
  uint64_t bytes = 0;
  uint64_t elementBytes = 0;
};

/// Reads what follows the name of a space, up to any initializer.
Variable parseVariable(Cursor &cursor);

struct Function {
  std::vector<Variable> results, parameters;
  /// The opening brace.
  const Token *body = nullptr;
};

struct Declarations {
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> shared;
  /// Indices into `Module::globals`.
  std::map<std::string_view, int> globals;
};

/// Fills in the kernel's code and the layout of its memory.
void translate(const Declarations &declarations, const Function &entry,
               Kernel &kernel);

} // namespace shoal::sim::ptx

#endif
