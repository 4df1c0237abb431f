/// \file
/// The back ends of this build, as the compiler and the runtime know them.

#ifndef SHOAL_RUNTIME_DEVICE_REGISTRY_H
#define SHOAL_RUNTIME_DEVICE_REGISTRY_H

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace shoal::runtime {

class Platform;

/// How a back end's replicas are spread over processes.
enum class ProcessModel {
  Single,     ///< All are threads of one process.
  Optional,   ///< The same, unless a launcher has started a process for each.
  PerReplica, ///< Each is a process, and the back end connects them.
};

struct BackendInfo {
  /// What `--backend` takes, and what target files and compiled files hold.
  std::string_view name;
  /// What to plan for without `--target`, in a form that `Machine::load` takes.
  std::string_view target = "cpu";
  /// What its transport offers beyond NCCL, as `#nccl.extensions` lists it.
  std::string_view extensions = "none";
  bool usesGpus = false;
  ProcessModel processes = ProcessModel::Single;
  /// Null if the build lacks a library that it needs, and `remedy` then says
  /// what to do. Programs can still be planned for it.
  const Platform *implementation = nullptr;
  std::string_view remedy = {};

  /// Fails if there is no `implementation`.
  const Platform &platform() const;
  /// How many of the `replicas` this process runs, unless it joins a launch.
  int64_t countLocal(int64_t replicas) const {
    return processes == ProcessModel::PerReplica ? 1 : replicas;
  }
};

/// The default comes first, and then the others by name.
std::span<const BackendInfo> listBackends();
/// Fails, and lists the names, if there is no such back end.
const BackendInfo &findBackend(std::string_view name);
/// Returns the names of those that are `wanted`, or else of all: "a or b".
std::string nameBackends(bool (*wanted)(const BackendInfo &) = nullptr,
                         std::string_view separator = " or ");

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_DEVICE_REGISTRY_H
