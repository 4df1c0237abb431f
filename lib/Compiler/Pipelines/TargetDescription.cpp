#include "TargetDescription.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Machine/Machine.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {

TargetDescription TargetDescription::of(const CompileOptions &options) {
  const runtime::BackendInfo *backend =
      options.backend.empty() ? &runtime::listBackends().front()
                              : &runtime::findBackend(options.backend);
  auto machine = runtime::Machine::load(
      options.target.empty() ? std::string(backend->target) : options.target);
  if (options.backend.empty())
    backend = &runtime::findBackend(machine.getDefaultBackend());
  auto transport = machine.transports.find(backend->name);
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
  std::optional<nccl::Extensions> extensions = nccl::symbolizeExtensions(
      options.capabilities == "nccl" ? "none" : backend->extensions);
  if (!extensions)
    runtime::fail("the back end ", backend->name,
                  " offers an unknown extension in '", backend->extensions,
                  "'");
  return {.backend = backend->name,
          .source = machine.source,
          .gpu = gpu,
          .extensions = *extensions};
}

} // namespace mlir::shoal
