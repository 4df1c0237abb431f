/// \file
/// Times the least that a collective needs: two pinned threads, each with a
/// plain loop over its half of the data, between two spinning barriers.

#include "collectives.h"

#include <atomic>
#include <emmintrin.h>
#include <sched.h>
#include <thread>

using namespace shoal::bench;

namespace {

struct alignas(128) Flag {
  std::atomic<int64_t> value;
};
Flag barriers[2];

void barrier(int rank) {
  int64_t round = barriers[rank].value.load(std::memory_order_relaxed) + 1;
  barriers[rank].value.store(round, std::memory_order_release);
  while (barriers[1 - rank].value.load(std::memory_order_acquire) < round)
    _mm_pause();
}

void move(Op op, int64_t half, int rank, const float *__restrict send0,
          const float *__restrict send1, float *__restrict recv0,
          float *__restrict recv1) {
  int64_t at = rank * half;
  if (op == Op::AllReduce)
    for (int64_t i = at; i < at + half; ++i)
      recv0[i] = recv1[i] = send0[i] + send1[i];
  else if (op == Op::ReduceScatter)
    for (int64_t i = 0; i < half; ++i)
      (rank ? recv1 : recv0)[i] = send0[at + i] + send1[at + i];
  else
    for (int64_t i = 0; i < half; ++i)
      recv0[at + i] = recv1[at + i] = (rank ? send1 : send0)[i];
}

/// Keeps this thread on the first or the second core that it may use.
void pin(int rank) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &cores) && seen++ != rank)
      CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

} // namespace

int main(int argc, char **argv) {
  Problem first(argc, argv, 0), second(argc, argv, 1);
  double seconds = 0;
  auto run = [&](int rank) {
    pin(rank);
    (rank ? second : first).measure([&](int64_t calls) {
      using Clock = std::chrono::steady_clock;
      barrier(rank);
      Clock::time_point start = Clock::now();
      for (int64_t i = 0; i < calls; ++i) {
        barrier(rank);
        move(first.op, first.half, rank, first.send(), second.send(),
             first.recv(), second.recv());
        barrier(rank);
      }
      if (rank == 0)
        seconds = std::chrono::duration<double>(Clock::now() - start).count();
      barrier(rank);
      return seconds;
    });
  };
  std::jthread other(run, 1);
  run(0);
}
