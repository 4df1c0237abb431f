/// \file
/// Takes steps of a compiled program on resident arrays.

#ifndef SHOAL_PYTHON_EXECUTABLE_H
#define SHOAL_PYTHON_EXECUTABLE_H

#include "Layout.h"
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

  /// Takes one step and returns its results. State is given up, unless this
  /// fails before the step begins. A signal handler that raises stops the step,
  /// and leaves its exception set.
  std::vector<Storage> run(std::span<Storage *const> arguments) const;

private:
  using Buffers = std::vector<std::shared_ptr<Memory>>;

  Buffers bind(std::span<Storage *const> arguments) const;
  void complete(Buffers &buffers, runtime::Session &session) const;
  std::vector<Storage> collect(const Buffers &buffers) const;

  runtime::Image image;
  runtime::SessionOptions options;
  std::vector<std::string> argumentNames;
  std::vector<Layout> resultLayouts;
  /// For each result, whether its buffer is another array's too.
  std::vector<bool> isAlias;
};

/// Returns where a back end puts the replicas. Fails if it cannot.
Devices place(const std::string &backend, int64_t replicas,
              std::vector<int> chosen);

} // namespace shoal::python

#endif // SHOAL_PYTHON_EXECUTABLE_H
