#include "Packing.h"

#include "Runtime/Array/Digest.h"
#include "Spread.h"
#include "shoal/Runtime/Error.h"

namespace shoal::python {

using namespace runtime;

StorageMap mapOf(const Storage &array) {
  return array.packing ? array.packing->storage()
                       : StorageMap(array.memory->bytes());
}

void copyArray(const Storage &from, Storage &to) {
  StorageMap source = mapOf(from), target = mapOf(to);
  const Devices &devices = to.memory->devices();
  if (source.tensorBytes() != target.tensorBytes() ||
      from.memory->devices() != devices)
    fail("expected an array of ", target.tensorBytes(),
         " bytes on each of the program's devices");
  to.isNew = from.isNew;
  to.digest = from.digest;
  if (from.isNew && isSpread(devices) && target.isSharded() &&
      !source.isSharded()) {
    int64_t own = ownReplica(devices);
    const Buffer &held = (*from.memory)[own];
    to.digest = digestBuffer(
        Buffer::adopt(held.data() + source.partOf(own).offset,
                      source.tensorBytes(), held.place(), nullptr));
  }
  auto forEachCopy = [&](const auto &copy) {
    for (int64_t replica = 0; replica < std::ssize(devices); ++replica)
      source.planCopies(target, replica, std::bind_front(copy, replica));
  };
  if (isSpread(devices) && source.isSharded())
    return together(
        concat("gathers shards of ", source.tensorBytes(), " bytes"),
        [&](Processes &processes) {
          forEachCopy([&](int64_t replica, int64_t holder, int64_t fromOffset,
                          int64_t offset, int64_t bytes) {
            relay(processes, *from.memory, holder, fromOffset, *to.memory,
                  replica, offset, bytes);
          });
        });
  forEachCopy([&](int64_t replica, int64_t holder, int64_t fromOffset,
                  int64_t offset, int64_t bytes) {
    if (to.memory->isHere(replica))
      (*to.memory)[replica].copyFrom(offset, (*from.memory)[holder], fromOffset,
                                     bytes);
  });
}

void fillPacked(const Buffer &whole, Storage &to) {
  to.packing->scatter(whole, *to.memory);
  if (isSpread(to.memory->devices()) && mapOf(to).isSharded())
    to.digest = to.packing->digest(whole, to.memory->devices());
}

Storage unpack(const Storage &array) {
  Storage alone{std::make_shared<Memory>(mapOf(array).tensorBytes(),
                                         array.memory->devices())};
  copyArray(array, alone);
  return alone;
}

Storage Packer::allocate(std::shared_ptr<const Layout> packing,
                         const Devices &devices) {
  // Two values of one tensor, such as the latest and the best, need two chunks.
  auto hasRoom = [&](Filling &filling) {
    return packing->localBytes() == 0 ||
           filling.takenOffsets.insert(packing->offset).second;
  };
  auto [found, end] = chunks.equal_range(packing->chunk);
  while (found != end && !hasRoom(found->second))
    ++found;
  if (found == end) {
    found = chunks.emplace(
        packing->chunk,
        Filling{Memory::zeros(packing->chunk->bytes, devices), {}});
    hasRoom(found->second);
  }
  return {found->second.memory, std::move(packing)};
}

} // namespace shoal::python
