/// \file
/// Gathers one result from the replicas, into a file or onto the screen.

#ifndef SHOAL_RUNTIME_CLI_RESULT_H
#define SHOAL_RUNTIME_CLI_RESULT_H

#include "Runtime/Array/HostArray.h"
#include "Runtime/Cli/Storage.h"
#include "Support/Mapping.h"
#include "shoal/Support/OutputFiles.h"

#include <mutex>

namespace shoal::runtime {

class Result {
public:
  /// Fails if all its steps have 2^63 bytes or more.
  Result(const Tensor &tensor, int64_t replicas, int64_t steps);

  const Tensor &tensor;
  /// Of the whole host array, with a stream's steps.
  const Shape &shape() const { return allSteps; }
  int64_t bytes() const { return allBytes; }

  /// Has the elements written to `output` from `start` on. It must have room.
  void sendTo(const OutputFile &output, int64_t start);
  /// Has them kept for `print`.
  void keep();

  /// Takes one replica's part of a stream. Replicas may call this at the same
  /// time, and need not be at the same step.
  void takeStep(const Storage &storage, int64_t replica, int64_t step);
  /// Takes the value that a result other than a stream has now, and compares
  /// the replicas that `from` includes.
  void takeLast(Storage &storage, Array::From from);

  /// Whether it is a stream whose steps go anywhere.
  bool hasSteps() const { return tensor.stream && !isDropped; }
  /// Makes `step` the first that `takeStep` is given.
  void startAt(int64_t step);
  /// Writes the first `steps` that it has to `to`, from `start` on.
  void saveSteps(int64_t steps, const OutputFile &to, int64_t start) const;
  /// Takes the first `steps` from a file's dense array.
  void restoreSteps(int64_t steps, const HostArray &from);

  void print(std::ostream &out) const;

private:
  /// How far a piece of a stream has been written.
  struct Progress {
    std::mutex mutex;
    int64_t steps = 0;
  };

  void attach(const Descriptor &descriptor);
  void mapFile();
  void write(const std::byte *local, int64_t replica, int64_t step);
  void writeLast(const Buffer &part, const PieceMap::Piece &piece);

  PieceMap map;
  Shape allSteps;
  int64_t allBytes = 0;

  const OutputFile *file = nullptr;
  bool isDropped = false;
  /// Where the elements start in `file` or in `mapping`.
  int64_t offset = 0;
  /// There is one for a stream, and while a result comes in scattered parts.
  std::unique_ptr<Mapping> mapping;
  std::vector<Trail> trails;
  std::vector<Progress> progress;
  /// For `print`, each piece of a result that is no stream.
  std::vector<Buffer> kept;
};

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_RESULT_H
