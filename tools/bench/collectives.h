/// \file
/// What the peers in the collectives benchmark share: their command line, their
/// data, and timing in batches, as in `shoal-run --benchmark`.

#ifndef SHOAL_TOOLS_BENCH_COLLECTIVES_H
#define SHOAL_TOOLS_BENCH_COLLECTIVES_H

#include "shoal/Runtime/Session.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace shoal::bench {

enum class Op { AllReduce, ReduceScatter, AllGather };

/// One of two ranks' buffers, in the same kind of memory as Shoal's.
class Problem {
public:
  /// Takes the op's name and the bytes of its larger buffer.
  Problem(int argc, char **argv, int rank) : rank(rank) {
    std::string_view name = argc == 3 ? argv[1] : "";
    if (name == "reduce_scatter")
      op = Op::ReduceScatter;
    else if (name == "all_gather")
      op = Op::AllGather;
    else if (name != "all_reduce")
      quit("usage: PROGRAM all_reduce|reduce_scatter|all_gather BYTES");
    half = std::strtoll(argv[2], nullptr, 10) / 8;
    sendBuffer = runtime::Buffer(half * (op == Op::AllGather ? 4 : 8));
    recvBuffer = runtime::Buffer(half * (op == Op::ReduceScatter ? 4 : 8));
    for (int64_t i = 0; i < sendBuffer.size() / 4; ++i)
      send()[i] = input(rank, i);
  }

  float *send() const { return reinterpret_cast<float *>(sendBuffer.data()); }
  float *recv() const { return reinterpret_cast<float *>(recvBuffer.data()); }

  /// `timeBatch(n)` makes n calls, and returns the same seconds on both ranks.
  /// This checks the result, and on rank 0 prints a call's median microseconds.
  template <typename TimeBatch>
  void measure(const TimeBatch &timeBatch) const {
    std::fill_n(recv(), recvBuffer.size() / 4, 0);
    int64_t batch = 1;
    while (std::min(timeBatch(batch), timeBatch(batch)) < 0.003)
      batch *= 2;
    std::vector<double> samples;
    for (double total = 0; samples.size() < 5 || total < 0.1;) {
      samples.push_back(timeBatch(batch));
      total += samples.back();
    }
    std::ranges::sort(samples);

    for (int64_t i = 0; i < recvBuffer.size() / 4; ++i)
      if (recv()[i] != expected(i))
        quit("error: wrong result");
    if (rank == 0)
      std::printf("%f\n", samples[samples.size() / 2] / batch * 1e6);
  }

  Op op = Op::AllReduce;
  /// Half the elements of the larger buffer.
  int64_t half = 0;

private:
  static float input(int64_t rank, int64_t i) { return (i + rank) % 8191 + 1; }

  float expected(int64_t i) const {
    if (op == Op::AllGather)
      return input(i / half, i % half);
    i += op == Op::ReduceScatter ? rank * half : 0;
    return input(0, i) + input(1, i);
  }

  [[noreturn]] static void quit(const char *message) {
    std::fprintf(stderr, "%s\n", message);
    std::_Exit(1);
  }

  int rank;
  runtime::Buffer sendBuffer, recvBuffer;
};

} // namespace shoal::bench

#endif // SHOAL_TOOLS_BENCH_COLLECTIVES_H
