// Streams, and their capture into graphs.

#ifndef SHOAL_TOOLS_SIM_DRIVER_STREAM_H
#define SHOAL_TOOLS_SIM_DRIVER_STREAM_H

#include "Driver/Machine.h"

#include <thread>

namespace shoal::sim {

struct Graph {
  static constexpr std::string_view kind = "graph";

  struct Node {
    Work work;
    Device *device;
    /// The timeline of the stream that it was captured from.
    size_t branch;
    /// Indices of earlier nodes.
    std::vector<size_t> after;
  };
  /// Node 0 precedes all others, and the last follows all.
  std::vector<Node> nodes;
};

/// A capture in progress.
struct Capture {
  /// Spoils the capture, and refuses the call that did.
  [[noreturn]] void refuse(CUresult code, const char *reason);
  /// Whether this thread may not allocate.
  bool forbidsAllocation() const;

  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  /// The first is the one that began it.
  std::vector<Stream *> streams = {};
  Graph graph = {};
  bool isSpoiled = false;
};

/// A place in a stream: an op, or a node of a capture.
struct Mark {
  OpPtr op;
  std::shared_ptr<Capture> capture;
  size_t node = 0;
};

struct Stream {
  static constexpr std::string_view kind = "stream";

  Stream(Device &device, bool isBlocking);
  Stream(const Stream &) = delete;
  ~Stream();

  /// Queues or captures `work`.
  void enqueue(const Work &work, const Mark &after = {});
  /// The place behind all work so far.
  Mark mark();
  void wait(const Mark &mark);
  /// The op for the host to wait for, which a capture does not have.
  OpPtr last();

  Device &device;
  const size_t timeline;
  /// The last queued op, and the last captured node while there is a capture.
  Mark end;
  /// The launches of non-blocking communicators that are yet to be put here.
  int promisedLaunches = 0;
};

/// A null handle is the null stream of `device`, or of the current context.
Stream &streamOf(CUstream handle, Device *device = nullptr);
/// The same, but the stream must be of the current context.
Stream &currentStream(CUstream handle);

} // namespace shoal::sim

#endif
