/// \file
/// Files as memory, of which only the part in use is resident.

#ifndef SHOAL_SUPPORT_MAPPING_H
#define SHOAL_SUPPORT_MAPPING_H

#include "Support/Descriptor.h"

#include <cstdint>
#include <memory>

namespace shoal::runtime {

/// A whole file, mapped. It needs no descriptor once it is made.
class Mapping {
public:
  enum class Access { Read, Write };
  /// So much of a file is in memory at once while it is copied.
  static constexpr int64_t blockBytes = 2 << 20;

  Mapping(const Descriptor &file, Access access);
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;
  ~Mapping();

  std::byte *data() const { return start; }
  int64_t size() const { return bytes; }
  std::string_view text() const {
    return {reinterpret_cast<const char *>(start), static_cast<size_t>(bytes)};
  }

  /// Asks the system to start reading [begin, end) from the disk.
  void prefetch(int64_t begin, int64_t end) const;
  /// Gives up the pages of [begin, end), and maybe some before them. Nothing
  /// is lost: a page comes back when it is next used.
  void release(int64_t begin, int64_t end) const;
  void release() const { release(0, bytes); }

private:
  std::byte *start = nullptr;
  int64_t bytes = 0;
};

/// Some of a mapped file's bytes.
struct Excerpt {
  std::shared_ptr<const Mapping> file;
  std::string_view bytes;

  int64_t offset() const { return bytes.data() - file->text().data(); }
  void release() const {
    file->release(offset(), offset() + std::ssize(bytes));
  }
};

/// Maps the file at `path` for reading. A pipe is first copied to a temporary
/// file, but no further than it takes to see that it lacks the `magic` prefix.
std::shared_ptr<const Mapping> mapInput(const std::string &path,
                                        std::string_view magic = {});

/// Follows one pass through a mapping, and releases the pages behind it.
class Trail {
public:
  /// How far a pass gets between releases.
  static constexpr int64_t stride = 256 << 10;

  /// With no mapping it does nothing.
  explicit Trail(const Mapping *mapping = nullptr) : mapping(mapping) {}

  /// Notes that the bytes at `address` are the next to be used.
  void reach(const std::byte *address) {
    if (!mapping)
      return;
    int64_t offset = address - mapping->data();
    if (offset < begin || offset - begin >= stride) {
      mapping->release(begin, offset < begin ? mapping->size() : offset);
      begin = offset;
    }
  }

private:
  const Mapping *mapping;
  int64_t begin = 0;
};

} // namespace shoal::runtime

#endif // SHOAL_SUPPORT_MAPPING_H
