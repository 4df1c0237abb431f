#include "Runtime/Session/SharedInputs.h"

#include "Runtime/Array/HostLayout.h"
#include "Runtime/Image/Naming.h"

#include "shoal/Runtime/Error.h"

#include <map>

namespace shoal::runtime {

SharedInputs::SharedInputs(const Manifest &manifest, Processes &processes)
    : arguments(manifest.signature.arguments), processes(processes) {
  for (Tensor argument : arguments) {
    argument.shardedOver.clear();
    HostLayout layout(argument, manifest.replicas);
    pieces.push_back(std::ssize(layout.pieces()) < manifest.replicas
                         ? layout.pieceOf(processes.rank)
                         : -1);
  }
}

void SharedInputs::compare(std::span<const Digest> digests) const {
  struct Entry {
    Digest digest;
    int64_t piece;
  };
  std::vector<Entry> entries;
  for (const Digest &digest : digests)
    entries.push_back({digest, pieces[digest.argument]});
  size_t count = entries.size();
  if (processes.rank != 0) {
    processes.send(0, std::as_bytes(std::span(&count, 1)));
    processes.send(0, std::as_bytes(std::span(entries)));
    return processes.settle("", {});
  }

  // By argument and piece: the first digest, and the process that gave it.
  std::map<std::pair<int64_t, int64_t>, std::pair<uint64_t, int64_t>> firsts;
  std::string objection;
  for (int64_t rank = 0; rank < processes.size; ++rank) {
    if (rank > 0) {
      processes.receive(rank, std::as_writable_bytes(std::span(&count, 1)));
      entries.resize(count);
      processes.receive(rank, std::as_writable_bytes(std::span(entries)));
    }
    for (const auto &[digest, piece] : entries) {
      auto [value, holder] =
          firsts.try_emplace({digest.argument, piece}, digest.value, rank)
              .first->second;
      const Tensor &argument = arguments[digest.argument];
      if (value != digest.value && objection.empty())
        objection = concat(
            describe("argument", argument),
            ": expected the same bits from replicas that ",
            argument.cuts.empty() ? "share it" : "hold the same piece",
            ", but processes ", holder, " and ", rank,
            " were given different values; what is shared needs the same seed "
            "and the same files in every process");
    }
  }
  processes.settle(objection, {});
}

} // namespace shoal::runtime
