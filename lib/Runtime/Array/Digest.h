/// \file
/// Tells whether two arrays have the same bytes, without having both at hand.

#ifndef SHOAL_RUNTIME_ARRAY_DIGEST_H
#define SHOAL_RUNTIME_ARRAY_DIGEST_H

#include "shoal/Runtime/Buffer.h"

#include <span>

namespace shoal::runtime {

/// Returns the digest of `bytes`, which lie `offset` bytes into an array. The
/// digests of an array's parts add up to that of the whole, however it is cut
/// and whoever holds them. It finds mistakes, and is no defence against
/// forgery. Checkpoints store it, so it must never change.
uint64_t digestBytes(std::span<const std::byte> bytes, uint64_t offset = 0);

/// The same for a buffer, which may be on a GPU.
uint64_t digestBuffer(const Buffer &buffer, uint64_t offset = 0);

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_ARRAY_DIGEST_H
