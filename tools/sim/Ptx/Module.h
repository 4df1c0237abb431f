// The PTX interpreter's interface: parse a module, then launch its kernels.

#ifndef SHOAL_TOOLS_SIM_PTX_MODULE_H
#define SHOAL_TOOLS_SIM_PTX_MODULE_H

#include "Ptx/Instruction.h"
#include "Support/Ranges.h"

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace shoal::sim::ptx {

/// Text that cannot be loaded, or a kernel that broke a rule.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A kernel ran `trap`.
struct Trap : Error {
  using Error::Error;
};

using Extent = std::array<unsigned, 3>;

/// A slot that holds one value in every thread.
struct Constant {
  Slot slot;
  uint64_t value;
  /// If not negative, the global whose address is added to the value.
  int global = -1;
};

/// An entry point, with the functions that it calls inlined.
struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<Constant> constants;
  Slot slots = FirstFreeSlot;
  /// Where each parameter lies in the block of parameters.
  Ranges parameters;
  /// Dynamic shared memory begins at `sharedBytes`.
  uint64_t sharedBytes = 0, localBytes = 0;
  unsigned maxThreads = 1024;
  std::optional<Extent> requiredBlock;
};

/// A variable in global or constant memory.
struct Global {
  std::string name;
  std::vector<std::byte> bytes;
};

struct Module {
  int majorVersion = 0;
  /// 80 for sm_80.
  int target = 0;
  std::vector<Global> globals;
  std::vector<Kernel> kernels;
};

/// Throws an `Error` that gives the line.
Module parseModule(std::string_view text);

/// An allocation, and where the host keeps its bytes.
struct Region {
  Range range;
  std::byte *data = nullptr;
};

struct Launch {
  Extent grid, block;
  uint64_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
  /// The address of each of the module's globals.
  std::vector<uint64_t> globals;
  /// Chooses the order of blocks and warps.
  uint64_t seed = 0;
};

/// Finds the allocation that holds a range, or throws an `Error`.
using FindRegion = std::function<Region(Range)>;

/// Runs a kernel to its end. Throws an `Error` that gives the thread and line.
Footprint run(const Kernel &kernel, const Launch &launch,
              const FindRegion &findRegion);

} // namespace shoal::sim::ptx

#endif
