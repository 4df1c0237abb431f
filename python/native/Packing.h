/// \file
/// Moves arrays into and out of the chunks that programs pack them in. All of
/// this works on references from `Storage::get`, without the interpreter's
/// lock.

#ifndef SHOAL_PYTHON_PACKING_H
#define SHOAL_PYTHON_PACKING_H

#include "Layout.h"

#include <map>
#include <set>

namespace shoal::python {

/// Where the replicas store the array.
runtime::StorageMap mapOf(const Storage &array);

/// The two have the same form and devices, however each is packed.
void copyArray(const Storage &from, Storage &to);

/// Gives a packed array the values of its host form.
void fillPacked(const runtime::Buffer &whole, Storage &to);

/// Returns a copy that has its memory to itself.
Storage unpack(const Storage &array);

/// Gives arrays that a program packs together a new chunk together.
class Packer {
public:
  /// Returns zeros, laid out as `packing` says.
  Storage allocate(std::shared_ptr<const Layout> packing,
                   const Devices &devices);

private:
  struct Filling {
    std::shared_ptr<Memory> memory;
    std::set<int64_t> takenOffsets;
  };
  std::multimap<std::shared_ptr<const Chunk>, Filling> chunks;
};

} // namespace shoal::python

#endif // SHOAL_PYTHON_PACKING_H
