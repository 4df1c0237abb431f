/// \file
/// Takes steps of a compiled program on resident arrays.

#ifndef SHOAL_PYTHON_EXECUTABLE_H
#define SHOAL_PYTHON_EXECUTABLE_H

#include "Packing.h"
#include "shoal/Runtime/Session.h"

namespace shoal::python {

/// Its methods are called with the interpreter's lock, and give it up.
class Executable {
public:
  /// Needs no device.
  Executable(runtime::Image compiled, runtime::SessionOptions options);
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;
  ~Executable();

  /// Has no memory, and is packed as the argument at `position` is, if it is.
  Storage model(size_t position) const;

  using Moved = std::vector<std::pair<size_t, Storage>>;
  /// Makes each chunk whose tensors are not in place, and returns their new
  /// storage by position. `fill` gives values to those whose argument is null.
  Moved pack(std::span<Storage *const> arguments, const Devices &devices,
             const std::function<void(size_t, Storage &)> &fill) const;

  /// Takes one step, on chunks that are in place, and returns its results.
  /// State is given up, unless this fails before the step begins. `lags` says
  /// that some of the caller's state is not among `arguments`, so that only the
  /// results make a whole. If a signal stops the step, its exception stays set.
  std::vector<Storage> run(std::span<Storage *const> arguments,
                           bool lags) const;

private:
  using Buffers = std::vector<Storage>;

  /// Nothing stands for a step that was not taken, as a process had a signal.
  using Results = std::optional<std::vector<Storage>>;

  Results attempt(std::span<Storage *const> arguments,
                  runtime::Processes *processes) const;
  Results step(Buffers &buffers, std::span<const int64_t> ownReferences,
               std::span<const runtime::NewArgument> newArguments,
               runtime::Processes *processes, bool &begun) const;
  void handOver(std::span<Storage *const> arguments, std::span<Storage> results,
                uint64_t interruptionsBefore) const;
  bool carries(std::span<Storage *const> arguments) const;
  Buffers bind(std::span<Storage *const> arguments) const;
  bool isInPlace(std::span<Storage *const> arguments, size_t buffer) const;
  void complete(Buffers &buffers, std::span<const int64_t> ownReferences,
                const Devices &devices) const;
  std::vector<Storage> collect(const Buffers &buffers) const;

  runtime::Image image;
  runtime::SessionOptions options;
  std::vector<std::string> argumentNames;
  /// For each buffer: what it is if it is a chunk, and its arguments.
  std::vector<std::shared_ptr<const Chunk>> chunks;
  std::vector<std::vector<size_t>> contents;
  std::vector<bool> holdsResult;
  /// Those of the arguments are null outside chunks.
  std::vector<std::shared_ptr<const Layout>> argumentLayouts, resultLayouts;
  /// For each result, whether its buffer is another array's too.
  std::vector<bool> isAlias;
  bool hasState = false;
};

/// Returns where a back end puts the replicas. Fails if it cannot.
Devices place(const std::string &backend, int64_t replicas,
              std::vector<int> chosen);

} // namespace shoal::python

#endif // SHOAL_PYTHON_EXECUTABLE_H
