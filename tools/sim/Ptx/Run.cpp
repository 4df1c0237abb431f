// Runs a grid: one block at a time, and each of its warps up to a barrier.

#include "Ptx/Warp.h"
#include "Support/Text.h"

#include <random>

namespace shoal::sim::ptx {
namespace {

/// Lanes that are at the same instruction.
struct Path {
  uint32_t pc;
  Mask lanes;
  bool waits = false;
};

/// A warp, and where its lanes are. The path that is furthest behind runs
/// first, so paths that parted meet again.
class WarpRunner {
public:
  WarpRunner(const Kernel &kernel, const Launch &launch, Memory &memory,
             unsigned firstThread, unsigned threads);

  void begin(Extent block);
  /// Runs until every lane has ended or waits.
  void run();
  /// The barrier at which the whole warp waits, if there is one.
  std::optional<uint32_t> barrier() const;
  void passBarrier() { paths = {{paths.front().pc + 1, live}}; }
  bool hasEnded() const { return paths.empty(); }
  /// Throws `Kind`, naming the thread and line that ran last.
  template <typename Kind = Error>
  [[noreturn]] void fail(const std::string &message);

private:
  void follow(Path path, uint32_t limit);
  void redirect(const Instruction &in, Path path);
  void add(Path path);
  Mask guarded(const Instruction &in, Mask lanes);

  const Kernel &kernel;
  Warp warp;
  Mask all, live = 0;
  std::vector<Path> paths;
  const Instruction *current = nullptr;
};

WarpRunner::WarpRunner(const Kernel &kernel, const Launch &launch,
                       Memory &memory, unsigned firstThread, unsigned threads)
    : kernel(kernel),
      warp{memory, firstThread,
           std::vector(size_t{kernel.slots} * warpSize, ~uint64_t{0})},
      all(~Mask{0} >> (warpSize - std::min(warpSize, threads - firstThread))) {
  for (auto [slot, value, global] : kernel.constants)
    std::fill_n(warp[slot], warpSize,
                value + (global < 0 ? 0 : launch.globals[global]));
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    warp[LaneSlot][lane] = lane;
    for (unsigned axis = 0, rest = firstThread + lane; axis < 3; ++axis) {
      warp[ThreadSlot + axis][lane] = rest % launch.block[axis];
      warp[BlockSizeSlot + axis][lane] = launch.block[axis];
      warp[GridSizeSlot + axis][lane] = launch.grid[axis];
      rest /= launch.block[axis];
    }
  }
}

void WarpRunner::begin(Extent block) {
  for (unsigned axis = 0; axis < 3; ++axis)
    std::fill_n(warp[BlockSlot + axis], warpSize, block[axis]);
  live = all;
  paths = {{0, all}};
}

void WarpRunner::add(Path path) {
  if (!path.lanes)
    return;
  auto next = std::ranges::lower_bound(paths, path.pc, {}, &Path::pc);
  if (next != paths.end() && next->pc == path.pc)
    *next = {path.pc, next->lanes | path.lanes};
  else
    paths.insert(next, path);
}

Mask WarpRunner::guarded(const Instruction &in, Mask lanes) {
  if (in.guard == SinkSlot)
    return lanes;
  Mask set = 0;
  const uint64_t *guard = warp[in.guard];
  for (unsigned lane = 0; lane < warpSize; ++lane)
    set |= (guard[lane] & 1) << lane;
  return lanes & (in.guardIsNegated ? ~set : set);
}

void WarpRunner::run() {
  for (;;) {
    auto first = std::ranges::find(paths, false, &Path::waits);
    if (first == paths.end())
      return;
    Path path = *first;
    auto next = paths.erase(first);
    try {
      follow(path, next == paths.end() ? UINT32_MAX : next->pc);
    } catch (const Trap &trap) {
      fail<Trap>(trap.what());
    } catch (const Error &error) {
      fail(error.what());
    }
  }
}

/// Runs `path` until it branches, waits, or meets the path at `limit`.
void WarpRunner::follow(Path path, uint32_t limit) {
  for (; path.pc < limit; ++path.pc) {
    const Instruction &in = *(current = &kernel.code[path.pc]);
    Mask active = guarded(in, path.lanes);
    if (!active)
      continue;
    if (in.flow != Flow::Next) {
      add({path.pc + 1, path.lanes & ~active});
      return redirect(in, {path.pc, active});
    }
    in.run(in, warp, active);
  }
  add(path);
}

void WarpRunner::redirect(const Instruction &in, Path path) {
  warp.lane = std::countr_zero(path.lanes);
  switch (in.flow) {
  case Flow::Branch:
    return add({in.target, path.lanes});
  case Flow::BranchTable:
    return forEachLane(path.lanes, [&](unsigned lane) {
      uint32_t index = warp[in.slots[0]][warp.lane = lane];
      if (index >= static_cast<uint32_t>(in.count))
        throw Error(concat("index ", index, " is outside the branch table"));
      add({in.target + index, Mask{1} << lane});
    });
  case Flow::Barrier:
    return add({path.pc, path.lanes, true});
  case Flow::WarpSync: {
    Mask members = 0;
    forEachLane(path.lanes, [&](unsigned lane) {
      Mask mask = warp[in.base][warp.lane = lane];
      if (!(mask >> lane & 1))
        throw Error("the thread is not in its own member mask");
      members |= mask;
    });
    if (members & live & ~path.lanes)
      return add({path.pc, path.lanes, true});
    in.run(in, warp, path.lanes);
    return add({path.pc + 1, path.lanes});
  }
  case Flow::Exit:
    live &= ~path.lanes;
    for (Path &other : paths)
      other.waits = false;
    return;
  default:
    throw Trap("trap");
  }
}

std::optional<uint32_t> WarpRunner::barrier() const {
  if (paths.size() != 1 || paths[0].lanes != all ||
      kernel.code[paths[0].pc].flow != Flow::Barrier)
    return std::nullopt;
  return paths[0].pc;
}

template <typename Kind>
void WarpRunner::fail(const std::string &message) {
  auto triple = [&](Slot slot) {
    return concat("(", warp[slot][warp.lane], ", ", warp[slot + 1][warp.lane],
                  ", ", warp[slot + 2][warp.lane], ")");
  };
  throw Kind(concat("line ", current->line, ", block ", triple(BlockSlot),
                    ", thread ", triple(ThreadSlot), ": ", message));
}

void runBlock(std::vector<WarpRunner *> &warps, Memory &memory) {
  for (;;) {
    for (WarpRunner *warp : warps)
      warp->run();
    auto waiting = std::ranges::find(warps, false, &WarpRunner::hasEnded);
    if (waiting == warps.end())
      return;
    std::optional<uint32_t> barrier = (*waiting)->barrier();
    for (WarpRunner *warp : warps)
      if (!barrier || warp->barrier() != barrier)
        (*waiting)->fail("barrier divergence: some threads wait for others "
                         "that have ended or wait elsewhere");
    for (WarpRunner *warp : warps)
      warp->passBarrier();
    memory.synchronizeBlock();
  }
}

} // namespace

Footprint run(const Kernel &kernel, const Launch &launch,
              const FindRegion &findRegion) {
  Memory memory(kernel, launch, findRegion);
  unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  std::vector<WarpRunner> runners;
  std::vector<WarpRunner *> warps;
  runners.reserve((threads + warpSize - 1) / warpSize);
  for (unsigned first = 0; first < threads; first += warpSize)
    warps.push_back(
        &runners.emplace_back(kernel, launch, memory, first, threads));

  std::minstd_rand random(launch.seed);
  auto [width, height, depth] = launch.grid;
  uint64_t blocks = uint64_t{width} * height * depth;
  uint64_t index = random() % blocks, step = random() % 2 ? 1 : blocks - 1;
  for (uint64_t i = 0; i < blocks; ++i, index = (index + step) % blocks) {
    memory.beginBlock();
    std::ranges::shuffle(warps, random);
    for (WarpRunner *warp : warps)
      warp->begin({unsigned(index % width), unsigned(index / width % height),
                   unsigned(index / width / height)});
    runBlock(warps, memory);
  }
  return memory.footprint();
}

} // namespace shoal::sim::ptx
