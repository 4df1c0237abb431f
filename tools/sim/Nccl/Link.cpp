#include "Nccl/Link.h"

#include "Driver/Settings.h"
#include "Support/Text.h"

#include <cstring>
#include <fcntl.h>
#include <map>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

namespace shoal::sim {
namespace {

constexpr uint64_t magic = 0x6d69736c616f6873;

struct Address {
  uint64_t magic, identity;
  int process, descriptor;
};

/// The file holds the local ids, its identity, and far apart, the boxes.
constexpr size_t seatBytes = maxRanks * sizeof(LocalReplica);

off_t offsetOfBox(int rank, int box) {
  return (1 + off_t{rank} * (maxRanks + 2) + box) << 36;
}

Address addressIn(const ncclUniqueId &id) {
  Address address;
  std::memcpy(&address, &id, sizeof address);
  return address;
}

std::string pathOf(int process, int descriptor) {
  return concat("/proc/", process, "/fd/", descriptor);
}

/// The descriptors of the ids that this process made, by identity.
std::map<uint64_t, int> &openIds() {
  static auto &ids = *new std::map<uint64_t, int>;
  return ids;
}

template <typename Byte, typename Transfer>
void transferAll(std::span<Byte> data, off_t offset, Transfer transfer) {
  while (!data.empty()) {
    ssize_t done = transfer(data.data(), data.size(), offset);
    if (done <= 0)
      violation("cannot move data through the communicator's file in memory");
    data = data.subspan(done);
    offset += done;
  }
}

} // namespace

ncclUniqueId makeUniqueId() {
  std::random_device entropy;
  Address address{magic, uint64_t{entropy()} << 32 | entropy(), getpid(),
                  memfd_create("shoal-sim", MFD_CLOEXEC)};
  if (pwrite(address.descriptor, &address.identity, 8, seatBytes) != 8)
    throw Failure{ncclSystemError, "cannot make a file in memory"};
  openIds()[address.identity] = address.descriptor;
  ncclUniqueId id{};
  std::memcpy(&id, &address, sizeof address);
  return id;
}

void releaseUniqueId(const ncclUniqueId &id) {
  if (auto entry = openIds().extract(addressIn(id).identity))
    close(entry.mapped());
}

Link::Link(const ncclUniqueId &id, int rank, int ranks)
    : rank(rank), ranks(ranks), identity(addressIn(id).identity) {
  Address address = addressIn(id);
  if (address.magic != magic)
    throw Failure{ncclInvalidArgument, "the id is not from ncclGetUniqueId"};
  descriptor = open(pathOf(address.process, address.descriptor).c_str(),
                    O_RDWR | O_CLOEXEC);
  uint64_t found = 0;
  void *mapping = MAP_FAILED;
  if (pread(descriptor, &found, 8, seatBytes) == 8 && found == identity)
    mapping = mmap(nullptr, seatBytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                   descriptor, 0);
  if (mapping == MAP_FAILED) {
    close(descriptor);
    throw Failure{
        ncclSystemError,
        "the id was used before, or the process that made it is gone"};
  }
  locals = static_cast<LocalReplica *>(mapping);
  if (own().process.exchange(getpid()))
    violation(concat("mismatched calls: two callers claim rank ", rank));
  own().descriptor = descriptor;
  own().state = LocalReplica::Live;
}

Link::~Link() {
  if (own().state == LocalReplica::Live)
    own().state = LocalReplica::Aborted;
  munmap(locals, seatBytes);
  close(descriptor);
}

void Link::writeBox(int box, std::span<const std::byte> data) const {
  transferAll(data, offsetOfBox(rank, box), [&](auto... arguments) {
    return pwrite(descriptor, arguments...);
  });
}

void Link::readBox(int peer, int box, uint64_t offset,
                   std::span<std::byte> data) const {
  transferAll(data, offsetOfBox(peer, box) + offset, [&](auto... arguments) {
    return pread(descriptor, arguments...);
  });
}

bool Link::isLost(int peer) const {
  LocalReplica &localId = locals[peer];
  if (localId.state == LocalReplica::Empty || localId.process == getpid())
    return false;
  bool isOpen =
      access(pathOf(localId.process, localId.descriptor).c_str(), F_OK) == 0;
  LocalReplica::State state = localId.state;
  return state == LocalReplica::Aborted ||
         (state == LocalReplica::Live && !isOpen);
}

std::optional<std::vector<Greeting>> Link::greetings() const {
  uint64_t count = own().greetings.count;
  const Greeting &mine = own().greetings.slots[count % 2];
  std::vector<Greeting> all;
  for (int peer = 0; peer < ranks; ++peer) {
    bool lost = isLost(peer),
         left = locals[peer].state == LocalReplica::Destroyed;
    if (locals[peer].greetings.count >= count)
      all.push_back(locals[peer].greetings.slots[count % 2]);
    else if (lost)
      throw Failure{ncclRemoteError, concat("rank ", peer, " is gone")};
    else if (left)
      all.push_back({Greeting::Finalize});
    else
      continue;
    if (all.back().purpose != mine.purpose || all.back().ranks != mine.ranks)
      violation(concat("mismatched calls: ranks ", rank, " and ", peer,
                       " disagree on making, splitting or ending a "
                       "communicator, or on its size"));
  }
  return std::ssize(all) == ranks ? std::optional(all) : std::nullopt;
}

} // namespace shoal::sim
