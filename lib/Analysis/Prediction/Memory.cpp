#include "Memory.h"
#include "shoal/Dialect/Shoal/Shoal.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::shoal {

static double countBytes(Value buffer) {
  return static_cast<double>(getBytes(cast<ShapedType>(buffer.getType())));
}

double Reuse::getDistance(Value buffer) const {
  double touchedAt = -footprint;
  BufferRange range = BufferRange::of(buffer);
  if (!range.exact) {
    touchedAt = moving.lookup_or(buffer, touchedAt);
  } else if (auto root = pieces.find(range.root); root != pieces.end()) {
    // The middle byte stands for them all.
    int64_t middle = (range.begin + range.end) / 2;
    auto after = root->second.upper_bound(middle);
    if (after != root->second.begin() && std::prev(after)->second.end > middle)
      touchedAt = std::prev(after)->second.touchedAt;
  }
  return std::min(now - touchedAt, footprint);
}

void Reuse::touch(Value buffer) {
  BufferRange range = BufferRange::of(buffer);
  double touchedAt = now;
  // What is touched again at once pushes nothing out of a cache.
  if (getDistance(buffer) <= 4 * countBytes(buffer))
    touchedAt -= countBytes(buffer);
  now = touchedAt + countBytes(buffer);
  if (!range.exact)
    moving[buffer] = touchedAt;
  if (range.begin == range.end)
    return;

  Pieces &all = pieces[range.root];
  auto cutAt = [&](int64_t byte) {
    auto after = all.lower_bound(byte);
    if (after == all.begin() || std::prev(after)->second.end <= byte)
      return after;
    Piece tail = std::prev(after)->second;
    std::prev(after)->second.end = byte;
    return all.emplace_hint(after, byte, tail);
  };
  auto first = cutAt(range.begin);
  bool isEmpty = first == all.end() || first->first >= range.end;
  if (!isEmpty)
    all.erase(first, cutAt(range.end));
  // A loop that moves through a buffer touches each part a whole pass apart.
  all[range.begin] = {
      range.end,
      range.exact ? touchedAt
                  : touchedAt - static_cast<double>(range.end - range.begin)};
}

void PoolMap::touch(Operation *op, Value buffer, bool reads, double startUs,
                    double endUs) {
  Value whole = buffer;
  while (auto view = whole.getDefiningOp<ViewOp>())
    whole = view->getOperand(0);
  if (!whole.getDefiningOp<memref::ViewOp>())
    return;
  BufferRange range = BufferRange::of(whole), part = BufferRange::of(buffer);
  if (range.begin == range.end)
    return;

  auto same = open.find(range.begin);
  bool overwrites = !reads && part.exact && part.begin == range.begin;
  if (same == open.end() || (overwrites && same->second.wasRead) ||
      stays[same->second.stay].bytes != range.end - range.begin) {
    auto first = open.lower_bound(range.begin);
    if (first != open.begin()) {
      const Prediction::Stay &before = stays[std::prev(first)->second.stay];
      if (before.offset + before.bytes > range.begin)
        --first;
    }
    open.erase(first, open.lower_bound(range.end));
    same = open.emplace(range.begin, Open{stays.size(), false}).first;
    stays.push_back({op, range.begin, range.end - range.begin, startUs, endUs});
  }
  same->second.wasRead = reads;
  Prediction::Stay &stay = stays[same->second.stay];
  stay.endUs = std::max(stay.endUs, endUs);
  touches.emplace_back(startUs, same->second.stay);
}

void PoolMap::prolong(double sinceUs, double endUs) {
  for (auto [time, index] : llvm::reverse(touches)) {
    if (time < sinceUs)
      break;
    auto entry = open.find(stays[index].offset);
    if (entry != open.end() && entry->second.stay == index)
      stays[index].endUs = std::max(stays[index].endUs, endUs);
  }
}

} // namespace mlir::shoal
