/// \file
/// What a simulated step has done to memory so far.

#ifndef SHOAL_ANALYSIS_PREDICTION_MEMORY_H
#define SHOAL_ANALYSIS_PREDICTION_MEMORY_H

#include "shoal/Analysis/BufferRange.h"
#include "shoal/Analysis/Prediction.h"

#include <map>

namespace mlir::shoal {

/// Tells which cache a buffer is still in, by how much has been touched since.
class Reuse {
public:
  /// What a step has not touched yet was last used `footprint` bytes ago.
  explicit Reuse(double footprint) : footprint(footprint) {}

  /// The bytes touched since `buffer` last was, its own included.
  double getDistance(Value buffer) const;
  void touch(Value buffer);
  /// A view at a run-time offset is taken to move on with each iteration.
  void beginIteration() { moving.clear(); }
  void skip(double bytes) { now += bytes; }
  double getBytesTouched() const { return now; }

private:
  struct Piece {
    int64_t end;
    double touchedAt;
  };
  using Pieces = std::map<int64_t, Piece>;

  double footprint, now = 0;
  /// By root, and then by first byte. No two overlap.
  DenseMap<Value, Pieces> pieces;
  DenseMap<Value, double> moving;
};

/// Finds the temporaries again, of which planning has left only offsets.
class PoolMap {
public:
  explicit PoolMap(std::vector<Prediction::Stay> &stays) : stays(stays) {}

  void touch(Operation *op, Value buffer, bool reads, double startUs,
             double endUs);
  /// Keeps until `endUs` what has been touched after `sinceUs`.
  void prolong(double sinceUs, double endUs);

private:
  struct Open {
    size_t stay;
    bool wasRead;
  };

  std::vector<Prediction::Stay> &stays;
  /// By offset. No two overlap.
  std::map<int64_t, Open> open;
  /// The stays in the order in which they were touched.
  std::vector<std::pair<double, size_t>> touches;
};

} // namespace mlir::shoal

#endif // SHOAL_ANALYSIS_PREDICTION_MEMORY_H
