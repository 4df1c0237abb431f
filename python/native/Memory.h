/// \file
/// The memory of resident arrays.

#ifndef SHOAL_PYTHON_MEMORY_H
#define SHOAL_PYTHON_MEMORY_H

#include "shoal/Runtime/Buffer.h"

#include <optional>
#include <string>
#include <vector>

namespace shoal::python {

/// For each replica, the number of its GPU, or -1 for the host, or `elsewhere`.
using Devices = std::vector<int>;
/// The replica is another process's, and its buffers here are empty.
constexpr int elsewhere = -2;

class Memory;

/// Leads from state that a step has taken to the memory of its results. An
/// interrupt can keep the results from reaching the caller, so after one the
/// state has that memory again.
struct Handover {
  /// Null once a later step has taken it.
  std::weak_ptr<Memory> memory;
  bool isChunk = false;
  /// The `interruptions` before the step.
  uint64_t interruptions = 0;
  /// Keeps the memory if the results go after an interrupt.
  std::shared_ptr<Memory> rescued = nullptr;
};

/// A buffer of the same size on each replica. It is recycled, so it starts with
/// any contents.
class Memory {
public:
  Memory(int64_t bytes, Devices devices);
  /// Takes the buffers.
  Memory(Memory &&) = default;
  Memory &operator=(const Memory &) = delete;
  ~Memory();

  int64_t bytes() const { return shape.first; }
  const Devices &devices() const { return shape.second; }
  bool isHere(size_t replica) const {
    return devices().at(replica) != elsewhere;
  }
  /// Fails for a GPU that belongs to the process that forked this one.
  runtime::Buffer &operator[](size_t replica);

  /// Returns memory that holds zeros.
  static std::shared_ptr<Memory> zeros(int64_t bytes, Devices devices);
  std::shared_ptr<Memory> copy();

  /// From the state that this holds the results for.
  std::weak_ptr<Handover> handover;

private:
  std::pair<int64_t, Devices> shape;
  std::vector<runtime::Buffer> buffers;
  bool isRecycled = !buffers.empty();
};

class Layout;

/// What a resident array and its views refer to. Only a thread that has the
/// interpreter's lock uses it. One that is about to work on the memory takes a
/// reference of its own, which keeps a step from updating it in place.
struct Storage {
  std::shared_ptr<Memory> memory;
  /// If set, the memory is a chunk that other arrays share, and this says where
  /// the array lies in it. It outlasts the memory.
  std::shared_ptr<const Layout> packing = nullptr;
  /// Once the memory is gone, what became of it.
  const char *fate = nullptr;
  std::shared_ptr<Handover> handover = nullptr;
  /// The program that has returned it, other than as state.
  const void *producer = nullptr;

  /// Whether it has come from the host, and processes have yet to compare it.
  bool isNew = true;
  /// Of this process's whole value, if it is new and only a shard is kept.
  std::optional<uint64_t> digest = {};

  /// Whether there is memory, which it may first take from the `handover`.
  bool recover();
  /// Returns such a reference. Fails, naming the array `what`, if the memory is
  /// gone.
  Storage get(std::string_view what = "the array");
  void giveUp();
};

/// The size of every `Memory`, over this process's replicas.
int64_t memoryUsed();

/// Frees the buffers that wait to be recycled.
void releaseSpares();

/// Fails if this process was forked from one that had used GPUs.
void checkGpusUsable();

} // namespace shoal::python

#endif // SHOAL_PYTHON_MEMORY_H
