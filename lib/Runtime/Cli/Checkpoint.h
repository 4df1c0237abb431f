/// \file
/// The file from which a run resumes, as `docs/reference/formats.md` describes
/// it.

#ifndef SHOAL_RUNTIME_CLI_CHECKPOINT_H
#define SHOAL_RUNTIME_CLI_CHECKPOINT_H

#include "Runtime/Cli/InputDigests.h"
#include "Runtime/Cli/Outputs.h"
#include "Runtime/Cli/RunLock.h"
#include "shoal/Runtime/Runner.h"

namespace shoal::runtime {

/// Every process has one, and makes the same calls. Only process 0 touches the
/// file, so they need share no disk.
class Checkpoint {
public:
  /// Reads the header of the file, if there is one. Fails if the run cannot
  /// resume from it, or could not save to it. Only process 0 has `outputs`.
  Checkpoint(const Manifest &manifest, const RunOptions &options,
             Outputs *outputs, Processes *processes);

  /// The steps that had been taken when the file was saved; 0 without one.
  int64_t resumedStep() const { return resumed; }
  /// Returns how many steps to take, after `step`, before the next save.
  int64_t stepsToNext(int64_t step);

  /// Fails if the steps so far had other inputs. It comes before `loadOnce`.
  void checkInputs(const Inputs &inputs, const Storage &storage);
  /// Notes the streams that a replica has just loaded.
  void noteStep(const Storage &storage, int64_t replica, int64_t step) {
    digests->addStep(storage, replica, step);
  }
  /// Gives the replicas their state, and the outputs their earlier steps.
  void restore(Storage &storage);
  /// Replaces the file, or fails and leaves it as it was.
  void save(Storage &storage, int64_t step);
  const std::string &path() const { return options.checkpoint; }

private:
  /// State, or a result of the latest step.
  struct Value {
    std::string key;
    Tensor tensor;
    bool isState;
  };

  void open();
  void readStep();
  void checkArray(const std::string &key, const Shape &shape,
                  const ElementType &type);
  bool needs(const Value &value) const;

  const Manifest &manifest;
  const RunOptions &options;
  Processes *processes;
  bool hasFile;
  std::unique_ptr<RunLock> lock;
  std::unique_ptr<InputDigests> digests;
  std::vector<Value> values;
  std::vector<Result *> streams;
  std::map<std::string, HostArray> stored;
  SafetensorsMetadata metadata;
  int64_t resumed = 0;
  /// When the latest steps began, and after which step.
  std::chrono::steady_clock::time_point began;
  int64_t beganAfter = 0;
  /// The fewest steps that are worth another copy of the streams.
  int64_t worthSaving = 0;
};

/// Between two saves, unless the options say otherwise.
constexpr int64_t defaultCheckpointSteps = 1000;

} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CLI_CHECKPOINT_H
