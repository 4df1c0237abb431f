/// \file
/// An input that starts with a brace is a manifest, and is given a header. All
/// inputs are given the right checksum.

#include "Fuzz.h"
#include "Runtime/Array/PieceMap.h"
#include "Runtime/Image/ManifestJson.h"

#include <array>
#include <stdexcept>

namespace shoal::runtime {

template <typename T>
static void append(std::string &file, const T &value) {
  file.append(reinterpret_cast<const char *>(&value), sizeof value);
}

[[clang::no_sanitize("coverage", "address", "undefined")]] static uint32_t
checksum(const char *bytes, size_t count) {
  uint32_t crc = ~0U;
  for (size_t i = 0; i < count; ++i) {
    crc ^= static_cast<unsigned char>(bytes[i]);
    for (int bit = 0; bit < 8; ++bit)
      crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
  }
  return ~crc;
}

void fuzz(std::string_view bytes) {
  std::string file;
  if (bytes.starts_with('{')) {
    file = "\x89SHOAL\r\n";
    append(file, std::array<uint64_t, 3>{1, bytes.size(), 0});
  }
  file += bytes;
  append(file, checksum(file.data(), file.size()));
  Manifest manifest = readImage(asFile(file)).manifest;

  // What has been accepted must be safe to lay out, and to write again.
  for (const auto *tensors :
       {&manifest.signature.arguments, &manifest.signature.results})
    for (const Tensor &tensor : *tensors)
      PieceMap::of(tensor, manifest.replicas);
  std::string text = printManifest(manifest);
  if (printManifest(parseManifest(text)) != text)
    throw std::logic_error("the manifest changed on its way through a file");
}

} // namespace shoal::runtime
