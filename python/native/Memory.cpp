#include "Memory.h"

#include "Fork.h"
#include "Runner/MemoryLimit.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace shoal::python {

using runtime::Buffer;

namespace {

std::atomic<int64_t> used = 0;

int64_t countHere(const Devices &devices) {
  return std::ssize(devices) - std::ranges::count(devices, elsewhere);
}

/// Freed buffers, kept because a new one costs system calls and page faults.
class Spares {
public:
  using Key = std::pair<int64_t, Devices>;

  /// Returns none if there are none of that size on those devices.
  std::vector<Buffer> take(const Key &key) {
    std::lock_guard lock(mutex);
    auto shelf = shelves.find(key);
    if (shelf == shelves.end() || shelf->second.empty())
      return {};
    std::vector<Buffer> buffers = std::move(shelf->second.back());
    shelf->second.pop_back();
    held -= footprint(key);
    return buffers;
  }

  /// The spares never hold much more than the live arrays do.
  void keep(const Key &key, std::vector<Buffer> buffers) {
    int64_t limit = used + allowance;
    std::lock_guard lock(mutex);
    if (held + footprint(key) > limit || shelves.size() > maxShelves) {
      shelves.clear();
      held = 0;
    }
    if (footprint(key) > limit)
      return;
    shelves[key].push_back(std::move(buffers));
    held += footprint(key);
  }

  void clear() {
    std::lock_guard lock(mutex);
    shelves.clear();
    held = 0;
  }

private:
  static constexpr int64_t allowance = 64 << 20, pageBytes = 4096;
  static constexpr size_t maxShelves = 4096;

  static int64_t footprint(const Key &key) {
    return std::max(key.first, pageBytes) * countHere(key.second);
  }

  std::mutex mutex;
  std::map<Key, std::vector<std::vector<Buffer>>> shelves;
  int64_t held = 0;
};

std::vector<Buffer> allocate(int64_t bytes, const Devices &devices) {
  // The system grants any mapping, and kills the process that then fills it.
  static const int64_t limit = runtime::memoryLimit();
  if (std::ranges::max(devices) >= 0)
    checkGpusUsable();
  else if (bytes > limit / countHere(devices))
    runtime::fail("expected an array that fits this machine's ", limit,
                  " bytes, but it has ", bytes, " bytes on each of ",
                  countHere(devices), " replicas");
  std::vector<Buffer> buffers;
  for (int gpu : devices)
    buffers.push_back(gpu == elsewhere ? Buffer() : Buffer(bytes, {gpu}));
  return buffers;
}

} // namespace

Memory::Memory(int64_t bytes, Devices devices)
    : shape(bytes, std::move(devices)),
      buffers(perProcess<Spares>().take(shape)) {
  if (countHere(shape.second) == 0)
    runtime::fail("expected at least one replica, but got none");
  if (buffers.empty()) {
    try {
      buffers = allocate(bytes, shape.second);
    } catch (const runtime::Error &) {
      releaseSpares();
      buffers = allocate(bytes, shape.second);
    }
  }
  used += bytes * countHere(shape.second);
}

Memory::~Memory() {
  used -= bytes() * countHere(devices());
  perProcess<Spares>().keep(shape, std::move(buffers));
}

Buffer &Memory::operator[](size_t replica) {
  Buffer &buffer = buffers.at(replica);
  if (!buffer.place().isHost())
    checkGpusUsable();
  return buffer;
}

std::shared_ptr<Memory> Memory::zeros(int64_t bytes, Devices devices) {
  auto memory = std::make_shared<Memory>(bytes, std::move(devices));
  if (!memory->isRecycled)
    return memory;
  Buffer block(std::min<int64_t>(bytes, 1 << 20));
  for (Buffer &buffer : memory->buffers)
    for (int64_t at = 0; at < buffer.size(); at += block.size())
      buffer.copyFrom(at, block, 0, std::min(block.size(), bytes - at));
  return memory;
}

std::shared_ptr<Memory> Memory::copy() {
  auto twin = std::make_shared<Memory>(bytes(), devices());
  for (size_t replica = 0; replica < buffers.size(); ++replica)
    (*twin)[replica].copyFrom(0, buffers[replica], 0, buffers[replica].size());
  return twin;
}

Storage Storage::get(std::string_view what) const {
  if (!memory)
    runtime::fail(what, " was given up as state", fate);
  return *this;
}

void Storage::giveUp() {
  memory.reset();
  fate = "; use the array that the call returned in its place";
}

int64_t memoryUsed() { return used; }

void releaseSpares() { perProcess<Spares>().clear(); }

void checkGpusUsable() {
  static bool forked = false;
  [[maybe_unused]] static int watching =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  if (forked)
    runtime::fail("a process that was forked after its parent used GPUs cannot "
                  "use them; start it with multiprocessing's 'spawn' method");
}

} // namespace shoal::python
