/// \file
/// The few functions of MPI that Shoal uses. The library is opened at run time,
/// and only `Abi/Binding.cpp` sees its header.

#ifndef SHOAL_RUNTIME_BACKENDS_MPI_BINDING_H
#define SHOAL_RUNTIME_BACKENDS_MPI_BINDING_H

#include <cstdint>
#include <functional>
#include <memory>

namespace shoal::runtime {

/// Every function throws an `Error` if MPI reports one.
class Binding {
public:
  /// A communicator or a request.
  using Handle = uint64_t;

  /// Where a message goes to or comes from.
  struct Envelope {
    Handle communicator;
    int peer, tag;
  };
  static constexpr int anyPeer = -1;

  virtual ~Binding() = default;

  // These may block, and no other call may run beside them.

  /// Returns false if the host program has done so already.
  virtual bool initialize() = 0;
  virtual void finalize() = 0;
  /// Has `callback` called when anyone begins to finalize.
  virtual void onFinalize(std::function<void()> callback) = 0;
  /// Ends every process with status 1.
  virtual void abort() = 0;
  virtual Handle duplicateWorld() = 0;
  virtual Handle split(Handle communicator, int group, int rank) = 0;

  // These return at once, and any thread may call them.

  virtual int rankIn(Handle communicator) = 0;
  virtual int sizeOf(Handle communicator) = 0;
  /// A `synchronous` send does not finish before its receive has begun.
  virtual Handle send(Envelope to, const void *data, int bytes,
                      bool synchronous) = 0;
  virtual Handle receive(Envelope from, void *data, int bytes) = 0;
  /// Whether a message is there to be received.
  virtual bool probe(Envelope from) = 0;
  /// Once this has returned true, the request is gone.
  virtual bool test(Handle request) = 0;
};

/// Opens the library that is loaded already, or the one that `SHOAL_MPI` names,
/// or else that of the launcher.
std::unique_ptr<Binding> openMpi();

// The two binary interfaces. A build has those whose header it has found.
std::unique_ptr<Binding> bindOpenMpi(void *library);
std::unique_ptr<Binding> bindMpich(void *library);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_MPI_BINDING_H
