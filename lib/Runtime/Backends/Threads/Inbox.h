/// \file
/// The sends that wait for a replica to receive them.

#ifndef SHOAL_RUNTIME_BACKENDS_THREADS_INBOX_H
#define SHOAL_RUNTIME_BACKENDS_THREADS_INBOX_H

#include "Runtime/Device/Call.h"

#include <atomic>
#include <mutex>

namespace shoal::runtime {

/// An offer to read a send buffer. It belongs to the sender.
struct PendingSend {
  Call call;
  int64_t sender;
  PendingSend *next = nullptr;
};

/// A queue of offers that are linked in place, so that it allocates nothing.
class Inbox {
public:
  void add(PendingSend &offer) {
    std::scoped_lock lock(mutex);
    *end = &offer;
    end = &offer.next;
    ++added;
  }

  /// Removes the oldest offer from `sender` on `communicator`, if there is one.
  const PendingSend *take(int64_t sender, int64_t communicator) {
    std::scoped_lock lock(mutex);
    for (PendingSend **link = &first; *link; link = &(*link)->next) {
      PendingSend *offer = *link;
      if (offer->sender != sender || offer->call.communicator != communicator)
        continue;
      *link = offer->next;
      if (!offer->next)
        end = link;
      return offer;
    }
    return nullptr;
  }

  /// Whether `offer` has yet to be taken.
  bool holds(const PendingSend &offer) const {
    std::scoped_lock lock(mutex);
    const PendingSend *entry = first;
    while (entry && entry != &offer)
      entry = entry->next;
    return entry != nullptr;
  }

  /// How many offers there have ever been.
  int64_t addedCount() const { return added; }

private:
  mutable std::mutex mutex;
  PendingSend *first = nullptr;
  PendingSend **end = &first;
  std::atomic<int64_t> added = 0;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_BACKENDS_THREADS_INBOX_H
