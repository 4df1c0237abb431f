/// \file
/// zlib inflates and checks the members. Their directory is read here, by
/// PKWARE's APPNOTE, because a deployed runtime needs no shared library but C's
/// and C++'s, and the one zip library that Debian 12 can link into it, minizip
/// 1.1, misreads the zip64 fields that NumPy writes beyond 2 GiB.

#include "Runtime/Formats/Zip.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <cstring>

#define ZLIB_CONST
#include <zlib.h>

namespace shoal::runtime {

static std::string_view slice(std::string_view bytes, uint64_t offset,
                              uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset)
    fail("the archive is damaged: expected ", count, " bytes at offset ",
         offset, " of ", bytes.size());
  return bytes.substr(offset, count);
}

static uint64_t field(std::string_view record, size_t offset, size_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, slice(record, offset, bytes).data(), bytes);
  return value;
}

/// Returns all from `offset` on, where a record with `signature` must start.
static std::string_view recordAt(std::string_view bytes, uint64_t offset,
                                 std::string_view signature) {
  if (slice(bytes, offset, signature.size()) != signature)
    fail("the archive is damaged: expected a header at offset ", offset);
  return bytes.substr(offset);
}

static std::string_view findDirectory(std::string_view archive) {
  // The last record has 22 bytes and a comment of up to 64 KiB.
  size_t tail = archive.size() - std::min<size_t>(archive.size(), 22 + 0xffff);
  size_t found = archive.substr(tail).rfind("PK\5\6");
  if (found == archive.npos)
    fail("the file is truncated: expected the directory of a zip archive at "
         "its end");
  size_t end = tail + found;
  if (end < 20 || !archive.substr(end - 20).starts_with("PK\6\7"))
    return slice(archive, field(archive, end + 16, 4),
                 field(archive, end + 12, 4));
  std::string_view end64 =
      recordAt(archive, field(archive, end - 12, 8), "PK\6\6");
  return slice(archive, field(end64, 48, 8), field(end64, 40, 8));
}

/// A size or offset that is all ones has 64 bits in the extra field of type 1.
static void widen(ZipMember &member, std::string_view extra) {
  while (extra.size() >= 4) {
    std::string_view data = slice(extra, 4, field(extra, 2, 2));
    size_t next = 0;
    if (field(extra, 0, 2) == 1)
      for (uint64_t *value :
           {&member.bytes, &member.packedBytes, &member.headerOffset})
        if (*value == UINT32_MAX)
          *value = field(data, 8 * next++, 8);
    extra.remove_prefix(4 + data.size());
  }
}

std::map<std::string, ZipMember> listZip(const Mapping &archive) {
  std::string_view directory = findDirectory(archive.text());
  std::map<std::string, ZipMember> members;
  for (size_t at = 0; at < directory.size();) {
    std::string_view entry = recordAt(directory, at, "PK\1\2");
    std::string_view name = slice(entry, 46, field(entry, 28, 2));
    std::string_view extra =
        slice(entry, 46 + name.size(), field(entry, 30, 2));
    // Appending may give a name again, and then the later member counts.
    ZipMember &member = members[std::string(name)] = {
        field(entry, 8, 2),  field(entry, 10, 2), field(entry, 16, 4),
        field(entry, 20, 4), field(entry, 24, 4), field(entry, 42, 4)};
    widen(member, extra);
    at += 46 + name.size() + extra.size() + field(entry, 32, 2);
  }
  archive.release();
  return members;
}

/// Gives `take` the bytes in blocks, and releases their pages.
template <typename Take>
static void forEachBlock(const Excerpt &excerpt, const Take &take) {
  Trail trail(excerpt.file.get());
  for (size_t at = 0; at < excerpt.bytes.size(); at += Trail::stride) {
    std::string_view block = excerpt.bytes.substr(at, Trail::stride);
    trail.reach(reinterpret_cast<const std::byte *>(block.data()));
    take(reinterpret_cast<const Bytef *>(block.data()), block.size());
  }
  excerpt.release();
}

static Excerpt inflateToScratch(const Excerpt &packed, uint64_t bytes) {
  // Deflate packs 1032 bytes into one at most.
  if (bytes / 1032 > packed.bytes.size())
    fail("the archive is damaged: ", packed.bytes.size(), " bytes cannot hold ",
         bytes);
  Descriptor scratch = Descriptor::scratch();
  scratch.reserve(static_cast<int64_t>(bytes));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
  std::unique_ptr<z_stream, int (*)(z_stream *)> ender(&stream, inflateEnd);
  std::string buffer(std::min<uint64_t>(bytes + 1, Trail::stride), '\0');
  forEachBlock(packed, [&](const Bytef *block, size_t size) {
    stream.next_in = block;
    stream.avail_in = size;
    do {
      stream.next_out = reinterpret_cast<Bytef *>(buffer.data());
      stream.avail_out = buffer.size();
      int status = inflate(&stream, Z_NO_FLUSH);
      if ((status < 0 && status != Z_BUF_ERROR) || stream.total_out > bytes)
        fail("the archive is damaged: ",
             stream.msg ? stream.msg : "it holds more than it says");
      scratch.write({buffer.data(), buffer.size() - stream.avail_out});
    } while (stream.avail_out == 0);
  });
  auto file = std::make_shared<Mapping>(scratch, Mapping::Access::Read);
  return {file, file->text()};
}

Excerpt extractZip(const std::shared_ptr<const Mapping> &archive,
                   const ZipMember &member) {
  if (member.flags & 1)
    fail("expected an archive without a password, but it is encrypted");
  if (member.method != 0 && member.method != Z_DEFLATED)
    fail("expected it stored or deflated, as np.savez and np.savez_compressed "
         "write it, but found zip's method ",
         member.method);
  std::string_view local =
      recordAt(archive->text(), member.headerOffset, "PK\3\4");
  Excerpt excerpt{archive,
                  slice(local, 30 + field(local, 26, 2) + field(local, 28, 2),
                        member.packedBytes)};
  if (member.method == Z_DEFLATED)
    excerpt = inflateToScratch(excerpt, member.bytes);
  uLong crc = 0;
  forEachBlock(excerpt, [&](const Bytef *block, size_t size) {
    crc = crc32_z(crc, block, size);
  });
  if (crc != member.crc)
    fail("the archive is damaged: the checksum does not match");
  return excerpt;
}

} // namespace shoal::runtime
