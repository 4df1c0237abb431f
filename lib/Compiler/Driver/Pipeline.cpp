#include "Pipeline.h"
#include "../Pipelines/TargetDescription.h"
#include "../Search/MemoryLimit.h"
#include "Manifest.h"
#include "shoal/AllPasses.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::shoal {

static void addConfigure(OpPassManager &passes, const CompileOptions &options) {
  TargetDescription target = TargetDescription::of(options);
  passes.addPass(createSetTargetPass(
      {target.source, target.backend.str(), options.tf32, options.remarks}));
  passes.addPass(createConfigurePass(
      {options.replicas, stringifyExtensions(target.extensions)}));
}

static void addCleanUp(OpPassManager &function) {
  function.addPass(createFoldPass());
  function.addPass(createDeduplicatePass());
}

static void addChunkLowering(OpPassManager &passes) {
  passes.addPass(createVerifyChunksPass());
  passes.addPass(createLowerChunksPass());
}

static void addProgramPasses(OpPassManager &function,
                             const CompileOptions &options) {
  function.addPass(createCompleteSignaturePass());
  // Upstream's folders may assume that what is undefined does not happen.
  function.addPass(createDefineResultsPass());
  function.addPass(createCheckEqualityPass());
  if (options.checkShared)
    function.addPass(createTestClaimsPass());
  addCleanUp(function);
  if (options.optimize)
    function.addPass(createSimplifyPass({options.deterministic}));
}

static void addTensorPasses(OpPassManager &function,
                            const CompileOptions &options) {
  if (options.bf16Wire)
    function.addPass(createSendAsBf16Pass());
  else if (options.optimize && !options.deterministic)
    function.addPass(createSplitByHostsPass());
  // This checks again, so no pass so far can have brought a hang or a drift.
  function.addPass(createPinEqualityPass());
  if (options.bf16Wire)
    function.addPass(createSumInF32Pass());
  function.addPass(createLowerLocalOpsPass());
  function.addPass(createLegalizeKindsPass({options.deterministic}));
  function.addPass(createLegalizeLayoutsPass());

  function.addPass(createGeneralizePass());
  function.addPass(createWidenAccumulatorsPass({options.deterministic}));
  if (TargetDescription::of(options).gpu)
    function.addPass(createKeepScalarsOnDevicePass());
  function.addPass(createFusePass());
  if (options.optimize)
    function.addPass(createOrderPass());
}

static void addBufferPasses(OpPassManager &passes,
                            const CompileOptions &options,
                            const Allowance &allowance) {
  OpPassManager &function = passes.nest<func::FuncOp>();
  if (allowance.movesCalls)
    function.addPass(
        createScheduleCallsPass({allowance.poolBytes, allowance.spareBytes,
                                 options.bucketBytes, options.chunkBytes}));
  if (options.optimize) {
    function.addPass(createFeedKernelsPass(
        {allowance.poolBytes, options.chunkBytes, options.deterministic}));
    function.addPass(createNestPiecesPass());
  }
  if (options.chunkBytes)
    function.addPass(createChunkCallsPass({options.chunkBytes}));
  addCleanUp(function);
  if (options.optimize)
    function.addPass(createPlaceWaitsPass({allowance.poolBytes}));
  passes.addPass(createPlanPoolPass());
}

/// All that follows the sharding of state.
static void addBackEnd(OpPassManager &passes, const CompileOptions &options) {
  addChunkLowering(passes);
  addTensorPasses(passes.nest<func::FuncOp>(), options);
  passes.addPass(createConvertShoalToNcclPass());
  auto schedule = [options](OpPassManager &rest, const Allowance &allowance) {
    addBufferPasses(rest, options, allowance);
  };
  if (options.optimize)
    passes.addPass(createFitMemoryPass(options.memoryLimit, schedule));
  else
    schedule(passes, {});
  passes.addNestedPass<func::FuncOp>(createDeduplicatePass());
  passes.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
}

static void addSharding(OpPassManager &passes, const CompileOptions &options) {
  if (options.shardState < 0 && !options.optimize)
    return;
  // Blocks have the first claim on memory, so a trial leaves overlap none.
  CompileOptions tight = options, unlimited = options;
  tight.memoryLimit = 1;
  unlimited.memoryLimit = 0;
  auto measure = [tight, unlimited](ModuleOp trial) -> std::optional<int64_t> {
    PassManager rest(trial.getContext());
    rest.enableVerifier(false);
    addBackEnd(rest, tight);
    auto manifest = succeeded(rest.run(trial)) ? buildManifest(trial, unlimited)
                                               : std::nullopt;
    if (!manifest)
      return std::nullopt;
    return manifest->report.peakBytes;
  };
  passes.addPass(createShardStatePass({.stage = options.shardState,
                                       .members = options.shardSize,
                                       .chunkBytes = options.shardChunkBytes,
                                       .deterministic = options.deterministic},
                                      {options.memoryLimit, measure}));
}

void addLowering(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(createInlinePass({options.entry}));
  addConfigure(passes, options);
  addChunkLowering(passes);
  passes.addNestedPass<func::FuncOp>(createCheckPass());
  passes.addPass(createCheckPaddingPass());
  passes.addPass(createGradPass());
  addProgramPasses(passes.nest<func::FuncOp>(), options);
  addSharding(passes, options);
  addBackEnd(passes, options);
}

SmallVector<StringRef> listPromises(const CompileOptions &options) {
  SmallVector<StringRef> flags;
  if (options.deterministic)
    flags.push_back("deterministic");
  if (options.checkShared)
    flags.push_back("check-shared");
  if (options.bf16Wire)
    flags.push_back("wire=bf16");
  return flags;
}

void addLoweredChecks(OpPassManager &passes, const CompileOptions &options) {
  addConfigure(passes, options);
  passes.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
}

} // namespace mlir::shoal
