/// \file
/// The manifest as it is stored in a compiled file.

#ifndef SHOAL_RUNTIME_IMAGE_MANIFESTJSON_H
#define SHOAL_RUNTIME_IMAGE_MANIFESTJSON_H

#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

std::string printManifest(const Manifest &manifest);

/// Fails unless `text` is a valid manifest for an ABI that this runtime has.
/// Fields that it does not know are ignored.
Manifest parseManifest(std::string_view text);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_MANIFESTJSON_H
