/// \file
/// Times an MPI library's blocking collective on two ranks. Prints a line for
/// each function that can do it. A third argument cuts an all-reduce into that
/// many tensors, with a call for each.

#include "collectives.h"

#include <mpi.h>

using namespace shoal::bench;

template <typename Call>
static void measure(const Problem &problem, const Call &call) {
  problem.measure([&](int64_t calls) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int64_t i = 0; i < calls; ++i)
      call(problem.send(), problem.recv(), MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
    return seconds;
  });
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int tensors = argc == 4 ? std::strtol(argv[--argc], nullptr, 10) : 1;
  Problem problem(argc, argv, rank);
  int half = problem.half, halves[] = {half, half};
  if (problem.op == Op::AllReduce) {
    measure(problem, [&](float *send, float *recv, MPI_Comm ranks) {
      for (int each = 2 * half / tensors, at = 0; at < 2 * half; at += each)
        MPI_Allreduce(send + at, recv + at, each, MPI_FLOAT, MPI_SUM, ranks);
    });
  } else if (problem.op == Op::ReduceScatter) {
    measure(problem, [&](float *send, float *recv, MPI_Comm ranks) {
      MPI_Reduce_scatter_block(send, recv, half, MPI_FLOAT, MPI_SUM, ranks);
    });
    measure(problem, [&](float *send, float *recv, MPI_Comm ranks) {
      MPI_Reduce_scatter(send, recv, halves, MPI_FLOAT, MPI_SUM, ranks);
    });
  } else {
    measure(problem, [&](float *send, float *recv, MPI_Comm ranks) {
      MPI_Allgather(send, half, MPI_FLOAT, recv, half, MPI_FLOAT, ranks);
    });
  }
  MPI_Finalize();
}
