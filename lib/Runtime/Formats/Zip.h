/// \file
/// Zip archives, which `.npz` files are.

#ifndef SHOAL_RUNTIME_FORMATS_ZIP_H
#define SHOAL_RUNTIME_FORMATS_ZIP_H

#include "Support/Mapping.h"

#include <map>

namespace shoal::runtime {

/// A file within an archive, as the central directory describes it.
struct ZipMember {
  uint64_t flags, method, crc;
  uint64_t packedBytes, bytes, headerOffset;
};

/// Lists the members by name. The archive may be a zip64 one.
std::map<std::string, ZipMember> listZip(const Mapping &archive);

/// Returns the member's bytes, after checking their CRC. A stored member stays
/// where it is, and a deflated one goes to a temporary file.
Excerpt extractZip(const std::shared_ptr<const Mapping> &archive,
                   const ZipMember &member);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_FORMATS_ZIP_H
