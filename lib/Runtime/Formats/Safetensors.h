/// \file
/// `.safetensors` files, which hold arrays by name.

#ifndef SHOAL_RUNTIME_FORMATS_SAFETENSORS_H
#define SHOAL_RUNTIME_FORMATS_SAFETENSORS_H

#include "Data/HostArray.h"

#include <map>

namespace shoal::runtime {

/// `FILE.safetensors:KEY`, or the bare file.
struct SafetensorsPath {
  /// Returns nothing if `text` names some other kind of file.
  static std::optional<SafetensorsPath> parse(const std::string &text);

  std::string file;
  std::optional<std::string> key;
};

using SafetensorsMetadata = std::map<std::string, std::string>;

/// Maps every array in a file. Errors name `path`.
std::map<std::string, HostArray>
readSafetensors(const std::string &path,
                SafetensorsMetadata *metadata = nullptr);

/// Whether the format has a dtype for `type`.
bool safetensorsHolds(const ElementType &type);

struct SafetensorsEntry {
  std::string key;
  Shape shape;
  const ElementType *type = nullptr;
  /// Where its elements go, counted from the end of the header.
  int64_t offset = 0;
};

/// Sets each entry's offset, and returns the bytes that go before the
/// elements. Fails if a key comes twice or the format lacks a type. The sizes
/// must add up to less than 2^63.
std::string safetensorsHeader(std::vector<SafetensorsEntry> &entries,
                              const SafetensorsMetadata &metadata = {});

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_SAFETENSORS_H
