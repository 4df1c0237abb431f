#include "TargetDescription.h"
#include "shoal/Runtime/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {
namespace {

struct Machine {
  StringRef backend;
  StringRef target;
  /// 0 for a CPU.
  int64_t computeCapability;
};

/// The first that fits the options is taken. PTX also runs on later GPUs.
constexpr Machine machines[] = {{"threads", "cpu", 0},
                                {"nccl", "a100", 80},
                                {"nccl", "h100", 90},
                                {"nccl", "h200", 90}};

void checkName(StringRef name, StringRef Machine::*field) {
  SetVector<StringRef> known;
  for (const Machine &machine : machines)
    known.insert(machine.*field);
  if (!name.empty() && !known.contains(name))
    runtime::fail("expected ", llvm::join(known, " or "), ", but got '",
                  name.str(), "'");
}

const Machine &findMachine(const CompileOptions &options) {
  checkName(options.backend, &Machine::backend);
  checkName(options.target, &Machine::target);
  SmallVector<StringRef> backends;
  for (const Machine &machine : machines) {
    if (!options.target.empty() && options.target != machine.target)
      continue;
    if (options.backend.empty() || options.backend == machine.backend)
      return machine;
    backends.push_back(machine.backend);
  }
  runtime::fail("expected the back end ", llvm::join(backends, " or "),
                " for the target ", options.target, ", but got ",
                options.backend);
}

} // namespace

TargetDescription TargetDescription::of(const CompileOptions &options) {
  using enum nccl::Extensions;
  const Machine &machine = findMachine(options);
  // NCCL needs large calls to reach its bandwidth.
  if (machine.computeCapability)
    return {.backend = machine.backend,
            .gpu = Gpu{machine.computeCapability, options.tf32},
            .extensions = None,
            .feedBytes = 0};
  // A chunk should still be in a core's own cache when the kernel reads it.
  return {.backend = machine.backend,
          .gpu = std::nullopt,
          .extensions = options.onlyNccl ? None
                                         : Int16 | Bitwise | SquareSum |
                                               KeepNan | Cuts | RankOrder,
          .feedBytes = 256 << 10};
}

} // namespace mlir::shoal
