#include "Threads/Share.h"

#include <algorithm>
#include <cstring>
#include <unistd.h>

namespace shoal::runtime {
namespace {

/// Walks one block of a buffer, in stretches that are contiguous in memory or
/// missing altogether. Everything is in bytes.
class BlockCursor {
public:
  BlockCursor(const Call &call, ShoalBlocks blocks, int64_t block) {
    int64_t unit = call.elementBytes();
    if (blocks.run == 0 || call.count == 0) {
      run = present = call.count * unit;
      rowStart = block * run;
      return;
    }
    run = blocks.run * unit;
    width = blocks.width * unit;
    present = std::clamp<int64_t>(width - block * run, 0, run);
    rowStart = call.offset / blocks.run * width + block * run;
    column = call.offset % blocks.run * unit;
  }

  bool exists() const { return column < present; }
  int64_t position() const { return rowStart + column; }
  /// What is left of this stretch.
  int64_t length() const { return (exists() ? present : run) - column; }

  void advance(int64_t bytes) {
    column += bytes;
    if (column == run) {
      column = 0;
      rowStart += width;
    }
  }

private:
  int64_t run = 0;
  int64_t width = 0;
  /// The part of a run that lies inside the row.
  int64_t present = 0;
  int64_t rowStart = 0;
  int64_t column = 0;
};

/// Whether a collective that touches so many bytes would push its own results
/// out of the cache. Writing past it then saves reading the old contents.
bool outgrowsCache(int64_t bytes) {
  static const int64_t cacheBytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
  return cacheBytes > 0 && bytes > cacheBytes;
}

class Share {
public:
  Share(std::span<const Post> posts, int64_t rank)
      : posts(posts), call(posts[rank]), rank(rank), k(std::ssize(posts)),
        bytes(call.count * call.elementBytes()),
        // A copy is a fold of one source.
        kernel(call.reduces() ? findFoldKernel(call.scalar, call.kind)
                              : findFoldKernel(ShoalI8, ShoalOr)) {}

  void run() {
    std::span<const Post> own = posts.subspan(rank, 1);
    std::span<const Post> root = posts.subspan(call.peer, 1);
    switch (call.op) {
    case ShoalAllReduce:
      return foldSlice(posts, posts);
    case ShoalReduce:
      return foldSlice(posts, root);
    case ShoalBroadcast:
      return foldSlice(root, posts);
    case ShoalReduceScatter:
      return foldBlock(posts, rank, own, 0);
    case ShoalAllGather:
      return foldBlock(own, 0, posts, rank);
    default:
      for (int64_t peer = 0; peer < k; ++peer)
        foldBlock(posts.subspan(peer, 1), rank, own, peer);
    }
  }

private:
  Fold makeFold(std::span<const Post> sources, std::span<const Post> targets,
                int64_t totalBytes) const {
    bool inPlace = call.send == call.recv;
    return {sources.data(), std::ssize(sources), targets.data(),
            std::ssize(targets), !inPlace && outgrowsCache(totalBytes)};
  }

  /// Folds this member's k-th of the elements, cut between cache lines.
  void foldSlice(std::span<const Post> sources, std::span<const Post> targets) {
    int64_t lines = (bytes + cacheSpacing - 1) / cacheSpacing;
    int64_t slice = (lines + k - 1) / k * cacheSpacing;
    int64_t begin = std::min(rank * slice, bytes);
    Fold fold =
        makeFold(sources, targets, bytes * (sources.size() + targets.size()));
    kernel(fold, begin, begin, std::min(slice, bytes - begin));
  }

  /// Folds one block of the sources into one block of the targets.
  void foldBlock(std::span<const Post> sources, int64_t sourceBlock,
                 std::span<const Post> targets, int64_t targetBlock) {
    Fold fold = makeFold(sources, targets, bytes * k * (k + 1));
    BlockCursor from(call, call.sendBlocks, sourceBlock);
    BlockCursor to(call, call.recvBlocks, targetBlock);
    for (int64_t left = bytes; left > 0;) {
      int64_t length = std::min({left, from.length(), to.length()});
      if (to.exists() && from.exists())
        kernel(fold, from.position(), to.position(), length);
      else if (to.exists())
        for (const Post &target : targets)
          std::memset(target.recv + to.position(), 0, length);
      from.advance(length);
      to.advance(length);
      left -= length;
    }
  }

  std::span<const Post> posts;
  const Call &call;
  int64_t rank;
  int64_t k;
  /// The size of one block.
  int64_t bytes;
  FoldKernel kernel;
};

} // namespace

void doShare(std::span<const Post> posts, int64_t rank) noexcept {
  Share(posts, rank).run();
  // Streaming stores are not ordered before the signal that follows.
  _mm_sfence();
}

} // namespace shoal::runtime
