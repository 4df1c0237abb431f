/// \file
/// Functions that hold replica 1 up. Each copies its first input, of four f32.

#include "shoal/Runtime/External.h"

#include <csignal>
#include <cstring>
#include <fstream>
#include <unistd.h>

static int copy(const ShoalInvocation *call) {
  std::memcpy(call->buffers[call->inputCount], call->buffers[0],
              4 * sizeof(float));
  return 0;
}

/// Replica 1 returns once the file "released" exists.
extern "C" int hold(const ShoalInvocation *call) {
  if (call->replica == 1) {
    std::ofstream("held").close();
    while (access("released", F_OK) != 0)
      usleep(2000);
  }
  return copy(call);
}

extern "C" int release(const ShoalInvocation *call) {
  std::ofstream("released").close();
  return copy(call);
}

extern "C" int refuse(const ShoalInvocation *call) {
  return call->replica == 1 ? 7 : copy(call);
}

/// In its fifth call on replica 1, sends the process SIGTERM.
extern "C" int terminateFifth(const ShoalInvocation *call) {
  static int calls = 0;
  if (call->replica == 1 && ++calls == 5)
    std::raise(SIGTERM);
  return copy(call);
}
