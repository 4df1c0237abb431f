/// \file
/// `.safetensors` files, which hold arrays by name.

#ifndef SHOAL_RUNTIME_FORMATS_SAFETENSORS_H
#define SHOAL_RUNTIME_FORMATS_SAFETENSORS_H

#include "Runtime/Array/HostArray.h"
#include "shoal/Support/OutputFiles.h"

#include <map>

namespace shoal::runtime {

using SafetensorsMetadata = std::map<std::string, std::string>;

using SafetensorsArrays = std::map<std::string, HostArray>;

/// Maps every array in a file. Errors name `path`.
SafetensorsArrays readSafetensors(const std::string &path,
                                  SafetensorsMetadata *metadata = nullptr);
/// The same for a file that is mapped already.
SafetensorsArrays parseSafetensors(const std::shared_ptr<const Mapping> &file,
                                   SafetensorsMetadata *metadata = nullptr);

/// Whether the format has a dtype for `type`.
bool safetensorsHolds(const ElementType &type);

struct SafetensorsEntry {
  std::string key;
  Shape shape;
  const ElementType *type = nullptr;
  /// Where its elements go, counted from the start of the file.
  int64_t offset = 0;
  /// An entry from a file has these in the place of `type`, so that it can be
  /// written again whatever its dtype.
  std::string dtype = {};
  Excerpt stored = {};

  int64_t bytes() const {
    return type ? byteCount(shape, type->bytes).value_or(0)
                : std::ssize(stored.bytes);
  }
};

std::vector<SafetensorsEntry>
listSafetensors(const std::shared_ptr<const Mapping> &file,
                SafetensorsMetadata *metadata = nullptr);

/// Sets each entry's offset, and returns the bytes that go before the elements
/// of the file at `path`. Fails if a key comes twice, the format lacks a type,
/// or the sizes add up to more than 2^62.
std::string safetensorsHeader(const std::string &path,
                              std::vector<SafetensorsEntry> &entries,
                              const SafetensorsMetadata &metadata);

/// Writes that header, and claims the room for the elements.
inline void startSafetensors(const OutputFile &file,
                             std::vector<SafetensorsEntry> &entries,
                             const SafetensorsMetadata &metadata) {
  std::string header = safetensorsHeader(file.path(), entries, metadata);
  int64_t bytes = std::ssize(header);
  for (const SafetensorsEntry &entry : entries)
    bytes += entry.bytes();
  file.reserve(bytes);
  file.write(header);
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_SAFETENSORS_H
