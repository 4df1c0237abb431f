#include "Fuzz.h"
#include "shoal/Runtime/Machine/Machine.h"

#include <cmath>
#include <stdexcept>

void shoal::runtime::fuzz(std::string_view bytes) {
  Machine machine = parseMachine(bytes, "input");
  // Every call on a machine that has been accepted must take some time.
  for (const auto &[backend, transport] : machine.transports)
    for (size_t kind = 0; kind < std::size(callNames); ++kind)
      for (int64_t hosts : {1, 2}) {
        double us = Machine::getCallUs(transport, static_cast<CallKind>(kind),
                                       1e6, 6, hosts);
        if (!std::isfinite(us) || us < 0)
          throw std::logic_error("a call takes no finite time");
      }
}
