#include "Runtime/Array/Conversion.h"
#include "Runtime/Array/Source.h"
#include "shoal/Runtime/Error.h"

#include <atomic>
#include <cstring>

namespace shoal::runtime {
namespace {

class ArraySource {
public:
  ArraySource(HostArray given, const PieceMap &map, bool isStream)
      : array(std::move(given)), type(*map.layout.type),
        conversion(Conversion::find(array.typeName, type)), map(map),
        stepBytes(isStream ? array.strides.front() : 0),
        trails(map.replicas(), Trail(array.file.get())) {
    Strides strides(array.strides.begin() + isStream, array.strides.end());
    for (const PieceMap::Piece &piece : map.pieces())
      rows.push_back(map.rowsOf(piece, strides));
  }

  /// Other arrays may keep the file mapped.
  ~ArraySource() {
    if (array.file)
      array.file->release();
  }

  void load(int64_t replica, int64_t step, std::byte *local) {
    if (stepBytes > 0 && array.file && leads(replica))
      prefetchAfter(step);
    const std::byte *whole = array.data() + step * stepBytes;
    rows[map.indexOf(replica)].forEach([&](const Row &row) {
      const std::byte *from = whole + row.whole;
      trails[replica].reach(from);
      if (conversion) {
        if (conversion->convert(local + row.local, row.localStride, from,
                                row.wholeStride, row.count,
                                array.bigEndian) < row.count)
          fail("an input has changed since its values were checked");
        return;
      }
      row.forEachRun([&](int64_t at, int64_t to, int64_t bytes) {
        std::memcpy(local + to, whole + at, bytes);
      });
      normalize(local + row.local, row);
    });
  }

private:
  /// The first replica to load reads ahead for all in this process.
  bool leads(int64_t replica) {
    int64_t found = leader;
    return found == replica ||
           (found < 0 && leader.compare_exchange_strong(found, replica));
  }

  /// Keeps the disk at least a step ahead, asking for a few megabytes at once.
  void prefetchAfter(int64_t step) {
    int64_t next = array.offset + (step + 1) * stepBytes;
    if (next + stepBytes <= prefetched)
      return;
    prefetched = next + std::max<int64_t>(stepBytes, 4 << 20);
    array.file->prefetch(next, prefetched);
  }

  /// Gives the copied elements the form that code expects.
  void normalize(std::byte *first, const Row &row) const {
    if (type.family == ElementType::Family::Bool)
      for (int64_t i = 0; i < row.count; ++i) {
        std::byte &element = first[i * row.localStride];
        element = static_cast<std::byte>(element != std::byte{0});
      }
    if (!array.bigEndian)
      return;
    bool complex = type.family == ElementType::Family::Complex;
    int64_t partBytes = complex ? type.bytes / 2 : type.bytes;
    for (int64_t i = 0; i < row.count; ++i)
      for (int64_t offset = 0; offset < type.bytes; offset += partBytes) {
        std::byte *part = first + i * row.localStride + offset;
        std::reverse(part, part + partBytes);
      }
  }

  HostArray array;
  const ElementType &type;
  std::optional<Conversion> conversion;
  const PieceMap &map;
  int64_t stepBytes;
  std::vector<Rows> rows;
  std::vector<Trail> trails;
  std::atomic<int64_t> leader = -1;
  int64_t prefetched = 0;
};

} // namespace

Source makeArraySource(HostArray array, const PieceMap &map, bool isStream) {
  return std::bind_front(
      &ArraySource::load,
      std::make_shared<ArraySource>(std::move(array), map, isStream));
}

} // namespace shoal::runtime
