#include "Runtime/Device/Backend.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

/// It is never destroyed, as threads may use it while the process exits.
static std::vector<BackendInfo> &registry() {
  static auto &all = *new std::vector<BackendInfo>;
  return all;
}

void registerBackend(const BackendInfo &info) {
  // Two libraries of a process may each have a copy of the runtime.
  if (std::ranges::count(registry(), info.name, &BackendInfo::name) == 0)
    registry().push_back(info);
  std::ranges::sort(registry(), {}, [](const BackendInfo &each) {
    return std::pair(each.name != Manifest().backend, each.name);
  });
}

std::span<const BackendInfo> listBackends() { return registry(); }

const BackendInfo &findBackend(std::string_view name) {
  auto found = std::ranges::find(registry(), name, &BackendInfo::name);
  if (found == registry().end())
    fail("expected ", nameBackends(), ", but got '", name,
         "'; this build of Shoal has no such back end");
  return *found;
}

std::string nameBackends(bool (*wanted)(const BackendInfo &),
                         std::string_view separator) {
  std::string names;
  for (const BackendInfo &each : registry())
    if (!wanted || wanted(each))
      names += concat(names.empty() ? "" : separator, each.name);
  return names;
}

const Platform &BackendInfo::platform() const {
  if (!implementation)
    fail("this build of Shoal has no '", name, "' back end; ", remedy);
  return *implementation;
}

const GpuPlatform &findGpuPlatform() {
  auto found = std::ranges::find(registry(), true, &BackendInfo::usesGpus);
  if (found == registry().end())
    fail("this build of Shoal has no back end for GPUs");
  return dynamic_cast<const GpuPlatform &>(found->platform());
}

std::vector<Place> placeReplicas(const std::string &backend, int64_t replicas,
                                 const SessionOptions &options) {
  const BackendInfo &info = findBackend(backend);
  if (info.usesGpus && options.threads != 0)
    fail("expected no number of threads for a program that runs on GPUs");
  if (const auto *gpus = dynamic_cast<const GpuPlatform *>(&info.platform()))
    return gpus->place(replicas, options);
  if (!options.devices.empty())
    fail("expected no devices for a program that runs on ", backend,
         "; to use GPUs, compile it for the '",
         nameBackends([](const BackendInfo &each) { return each.usesGpus; }),
         "' back end");
  return std::vector<Place>(info.countLocal(replicas));
}

} // namespace shoal::runtime
