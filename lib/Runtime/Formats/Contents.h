/// \file
/// Tells what a file is from its first bytes.

#ifndef SHOAL_RUNTIME_FORMATS_CONTENTS_H
#define SHOAL_RUNTIME_FORMATS_CONTENTS_H

#include <string_view>

namespace shoal::runtime {

constexpr std::string_view npyMagic = "\x93NUMPY";

inline bool isZip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// The format has no magic number, but a 64-bit length and then a JSON object.
inline bool isSafetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes[7] == '\0' && bytes[8] == '{';
}

/// Says what a reader has found in the place of its own format.
inline std::string_view describeContents(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    return "a Git LFS pointer; `git lfs pull` fetches the file";
  return bytes.empty()                   ? "an empty file"
         : bytes.starts_with(npyMagic)   ? "a .npy file"
         : isSafetensors(bytes)          ? "a .safetensors file"
         : isZip(bytes)                  ? "a zip archive, such as a .npz file"
         : bytes.starts_with("\x1f\x8b") ? "a gzip file"
                                         : "something else";
}

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_CONTENTS_H
