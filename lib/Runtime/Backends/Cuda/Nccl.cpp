#include "Runtime/Backends/Cuda/Nccl.h"
#include "Support/Environment.h"

#include "Runtime/Backends/Cuda/Context.h"

#include "shoal/Runtime/Error.h"

namespace shoal::runtime {

template <>
void check(ncclResult_t result, const char *function) {
  if (result == ncclSuccess || result == ncclInProgress)
    return;
  std::string_view detail = nccl().ncclGetLastError.unchecked(nullptr);
  fail(function, " failed", onCurrentGpu(), ": ",
       nccl().ncclGetErrorString.unchecked(result), detail.empty() ? "" : ": ",
       detail, "; NCCL_DEBUG=WARN makes NCCL say more");
}

int Nccl::checkVersion() const {
  int found = 0;
  ncclGetVersion.unchecked(&found);
  // Before 2.9, the code had one digit less.
  int scale = found < 10000 ? 1000 : 10000;
  if (found < NCCL_VERSION(2, 28, 3))
    library.failVersion(
        "NCCL 2.28.3 or later",
        concat(found / scale, ".", found % scale / 100, ".", found % 100));
  return found;
}

bool Nccl::isReady(ncclComm_t communicator) const {
  ncclResult_t state = ncclSuccess;
  ncclCommGetAsyncError(communicator, &state);
  check(state, "communication");
  return state == ncclSuccess;
}

const Nccl &nccl() {
  static const Nccl functions = [] {
    // Left alone, NCCL connects, and so allocates, at each algorithm's first
    // use, and registers whichever buffers of a captured call it can.
    setDefaultVariable("NCCL_RUNTIME_CONNECT", "0");
    setDefaultVariable("NCCL_GRAPH_REGISTER", "0");
    return Nccl();
  }();
  return functions;
}

} // namespace shoal::runtime
