/// \file
/// What the runtime may assume of a manifest that came from a file.

#ifndef SHOAL_RUNTIME_IMAGE_VERIFYMANIFEST_H
#define SHOAL_RUNTIME_IMAGE_VERIFYMANIFEST_H

#include "shoal/Runtime/Image.h"

namespace shoal::runtime {

/// Fails unless all groups partition the replicas, all cuts lead to their
/// tensor's shape, and all tensors lie inside their buffers. No number in
/// `manifest` may be negative.
void verify(const Manifest &manifest);

/// The same for the groups and cuts of one layout, which errors call `where`.
void verify(const Layout &layout, int64_t replicas, std::string_view where);

[[noreturn]] void failInvalidManifest(const std::string &problem);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_IMAGE_VERIFYMANIFEST_H
