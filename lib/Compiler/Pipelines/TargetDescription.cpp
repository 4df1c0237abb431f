#include "TargetDescription.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Machine/Machine.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {
namespace {

struct Backend {
  StringRef name;
  /// The target to plan for if the options name none.
  StringRef target;
  nccl::Extensions extensions;
};

using enum nccl::Extensions;
constexpr nccl::Extensions ownFolds =
    Int16 | Bitwise | SquareSum | KeepNan | RankOrder;
constexpr Backend backends[] = {{"threads", "cpu", ownFolds | Cuts},
                                {"nccl", "a100", None},
                                {"mpi", "cpu", ownFolds}};

const Backend &findBackend(StringRef name) {
  for (const Backend &backend : backends)
    if (backend.name == name)
      return backend;
  runtime::fail("expected threads or nccl or mpi, but got '", name.str(), "'");
}

} // namespace

TargetDescription TargetDescription::of(const CompileOptions &options) {
  const Backend *backend =
      options.backend.empty() ? &backends[0] : &findBackend(options.backend);
  auto machine = runtime::Machine::load(
      options.target.empty() ? backend->target.str() : options.target);
  if (options.backend.empty())
    backend = &findBackend(machine.getDefaultBackend());
  auto transport = machine.transports.find(backend->name.str());
  if (transport == machine.transports.end())
    runtime::fail(
        "expected the back end ",
        llvm::join(llvm::reverse(llvm::make_first_range(machine.transports)),
                   " or "),
        " for the target ", machine.name, ", but got ", options.backend);

  std::optional<Gpu> gpu;
  // PTX for these two also runs on later GPUs.
  if (machine.computeCapability)
    gpu = Gpu{machine.computeCapability >= 90 ? 90 : 80, options.tf32};
  // A call that runs beside the kernels gains nothing from their cache.
  return {.backend = backend->name,
          .source = machine.source,
          .gpu = gpu,
          .extensions = options.onlyNccl ? None : backend->extensions};
}

} // namespace mlir::shoal
