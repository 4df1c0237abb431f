/// \file
/// The container that `docs/reference/formats.md` describes: a header, the
/// manifest, the code and a checksum.

#include "Runtime/Image/ManifestJson.h"
#include "Support/Mapping.h"
#include "shoal/Runtime/Error.h"

#include <array>
#include <bit>
#include <cstring>
#include <zlib.h>

namespace shoal::runtime {
namespace {

struct Header {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t manifestBytes;
  uint64_t codeBytes;
};
static_assert(std::endian::native == std::endian::little);

} // namespace

static constexpr std::string_view magic = "\x89SHOAL\r\n";
static constexpr uint64_t formatVersion = 1;

static uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef *>(bytes.data()),
                 bytes.size());
}

std::string serialize(const Image &image) {
  std::string manifest = printManifest(image.manifest);
  Header header{{}, formatVersion, manifest.size(), image.code.size()};
  magic.copy(header.magic.data(), magic.size());

  std::string bytes(reinterpret_cast<const char *>(&header), sizeof header);
  bytes.append(manifest).append(image.code);
  uint32_t crc = checksum(bytes);
  bytes.append(reinterpret_cast<const char *>(&crc), sizeof crc);
  return bytes;
}

static std::string_view describeForeign(std::string_view bytes) {
  if (bytes.empty())
    return "an empty file";
  if (bytes.starts_with("ML\xefR") ||
      bytes.substr(0, 1 << 16).find("func.func") != bytes.npos)
    return "an MLIR program; give it to shoal-run, or compile it first";
  return "something else";
}

Image deserialize(std::string_view bytes) {
  if (bytes.empty() || !magic.starts_with(bytes.substr(0, magic.size())))
    fail("expected a file that shoal-compile wrote, but found ",
         describeForeign(bytes));
  Header header{};
  uint32_t crc = 0;
  if (bytes.size() < sizeof header + sizeof crc)
    fail("the file is truncated: expected at least ",
         sizeof header + sizeof crc, " bytes, but found ", bytes.size());
  std::memcpy(&header, bytes.data(), sizeof header);
  std::string_view covered = bytes.substr(0, bytes.size() - sizeof crc);
  std::memcpy(&crc, covered.end(), sizeof crc);
  bool intact = checksum(covered) == crc;

  if (header.version > formatVersion)
    fail(intact ? "" : "the file is damaged, or was ",
         "compiled by a newer release of Shoal: expected format version ",
         formatVersion, " or older, but found ", header.version);
  std::string_view body = covered.substr(sizeof header);
  uint64_t promised = 0;
  if (!__builtin_add_overflow(header.manifestBytes, header.codeBytes,
                              &promised) &&
      promised > body.size())
    fail("the file is truncated or damaged: expected ", promised,
         " bytes of manifest and code, but found ", body.size());
  if (!intact)
    fail("the file is damaged: its checksum does not match its contents");
  if (header.version == 0 || header.manifestBytes > body.size() ||
      promised != body.size())
    fail("the file is damaged: its header does not match its contents");
  return {parseManifest(body.substr(0, header.manifestBytes)),
          std::string(body.substr(header.manifestBytes))};
}

Image readImage(const std::string &path) {
  std::shared_ptr<const Mapping> file = mapInput(path, magic);
  try {
    return deserialize(file->text());
  } catch (const Error &error) {
    fail(path, ": ", error.what());
  }
}

} // namespace shoal::runtime
