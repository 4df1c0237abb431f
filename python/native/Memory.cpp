#include "Memory.h"

#include "Fork.h"
#include "Runtime/Array/MemoryLimit.h"
#include "Signals.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

namespace shoal::python {

using runtime::Buffer;

namespace {

std::atomic<int64_t> used = 0;

/// The least that is asked of the system. Smaller arrays share one.
constexpr int64_t pageBytes = 4096;

/// The room that an array takes on a replica.
int64_t slotBytes(int64_t bytes) {
  constexpr int64_t unit = runtime::bufferAlignment;
  return bytes > pageBytes ? bytes
                           : std::max(unit, (bytes + unit - 1) / unit * unit);
}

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
    auto isFull = [&] {
      return held + footprint(key) > limit || shelves.size() > maxShelves;
    };
    // The small go last, since a neighbour that lives keeps their page.
    if (isFull())
      dropFrom(pageBytes);
    if (isFull() && footprint(key) <= limit)
      dropFrom(0);
    if (footprint(key) > limit)
      return;
    shelves[key].push_back(std::move(buffers));
    held += footprint(key);
  }

  void clear() {
    std::lock_guard lock(mutex);
    dropFrom(0);
  }

private:
  static constexpr int64_t allowance = 64 << 20;
  static constexpr size_t maxShelves = 4096;

  static int64_t footprint(const Key &key) {
    return slotBytes(key.first) * countHere(key.second);
  }

  void dropFrom(int64_t bytes) {
    auto shelf = shelves.lower_bound({bytes, {}});
    for (; shelf != shelves.end(); shelf = shelves.erase(shelf))
      held -= footprint(shelf->first) * std::ssize(shelf->second);
  }

  std::mutex mutex;
  std::map<Key, std::vector<std::vector<Buffer>>> shelves;
  int64_t held = 0;
};

std::vector<Buffer> allocateWhole(int64_t bytes, const Devices &devices) {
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

/// Cuts a page into small arrays, and leaves all but one among the spares.
std::vector<Buffer> allocate(int64_t bytes, const Devices &devices) {
  int64_t slot = slotBytes(bytes);
  if (slot > pageBytes / 2)
    return allocateWhole(bytes, devices);
  auto pages =
      std::make_shared<std::vector<Buffer>>(allocateWhole(pageBytes, devices));
  auto cut = [&](int64_t offset) {
    std::vector<Buffer> parts;
    parts.reserve(pages->size());
    for (const Buffer &page : *pages)
      parts.push_back(page.data() ? Buffer::adopt(page.data() + offset, bytes,
                                                  page.place(), pages)
                                  : Buffer());
    return parts;
  };
  for (int64_t offset = slot; offset + slot <= pageBytes; offset += slot)
    perProcess<Spares>().keep({bytes, devices}, cut(offset));
  return cut(0);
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
  if (buffers.empty())
    return;
  if (auto from = handover.lock();
      from && from->interruptions != interruptions()) {
    handover.reset();
    from->memory = from->rescued = std::make_shared<Memory>(std::move(*this));
    return;
  }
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

bool Storage::recover() {
  if (handover && handover->interruptions != interruptions()) {
    memory = handover->memory.lock();
    if (memory && !handover->isChunk)
      packing = nullptr;
    handover = nullptr;
  }
  return memory != nullptr;
}

Storage Storage::get(std::string_view what) {
  if (!recover())
    runtime::fail(what, " was given up as state", fate);
  return *this;
}

void Storage::giveUp() {
  if (auto earlier =
          memory ? std::exchange(memory->handover, {}).lock() : nullptr)
    earlier->memory.reset();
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
