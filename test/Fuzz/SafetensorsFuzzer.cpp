/// \file
/// An input that starts with a brace is given the length of its first line as
/// its header's, so that an edit of the header does not spoil the file.

#include "Fuzz.h"
#include "Runtime/Formats/Safetensors.h"

void shoal::runtime::fuzz(std::string_view bytes) {
  std::string file(bytes);
  if (uint64_t length = bytes.find('\n') + 1; bytes.starts_with('{'))
    file.insert(0, reinterpret_cast<const char *>(&length), sizeof length);
  SafetensorsMetadata metadata;
  for (const auto &entry : readSafetensors(asFile(file), &metadata))
    loadAsArgument(entry.second);
}
