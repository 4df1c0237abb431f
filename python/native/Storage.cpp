#include "Storage.h"

#include "Signals.h"
#include "shoal/Runtime/Error.h"

#include <utility>

namespace shoal::python {

bool Storage::recover() {
  if (toNext && toNext->interruptions != interruptions()) {
    map = toNext->map;
    memory = std::exchange(toNext, nullptr)->memory.lock();
  }
  return memory != nullptr;
}

runtime::Array Storage::get(std::string_view what) {
  if (!recover())
    runtime::fail(what, " was given up as state", fate);
  return static_cast<const Array &>(*this);
}

void Storage::assign(Array array) {
  detach(/*rescues=*/true);
  toNext = nullptr;
  producer = nullptr;
  Array::operator=(std::move(array));
}

void Storage::giveUp() {
  detach(/*rescues=*/false);
  memory.reset();
  fate = "; use the array that the call returned in its place";
}

/// It is about to lose its memory, and so is the state before it.
void Storage::detach(bool rescues) {
  std::shared_ptr<Handover> handover = std::exchange(fromPrevious, {}).lock();
  if (handover && rescues && handover->interruptions != interruptions())
    handover->rescued = memory;
  else if (handover)
    handover->memory.reset();
}

} // namespace shoal::python
