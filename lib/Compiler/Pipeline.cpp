#include "Pipeline.h"
#include "TargetDescription.h"
#include "shoal/Conversion/Passes.h"
#include "shoal/Transforms/Costs/Passes.h"
#include "shoal/Transforms/Equality/Passes.h"
#include "shoal/Transforms/Grad/Passes.h"
#include "shoal/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Passes.h"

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
  function.addPass(createCSEPass());
}

static void addTensorPasses(OpPassManager &function,
                            const CompileOptions &options) {
  function.addPass(createCompleteSignaturePass());
  // Upstream's folders may assume that what is undefined does not happen.
  function.addPass(createDefineResultsPass());
  function.addPass(createCheckEqualityPass());
  if (options.checkShared)
    function.addPass(createTestClaimsPass());
  addCleanUp(function);

  // This checks again, so no pass so far can have brought a hang or a drift.
  function.addPass(createPinEqualityPass());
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

static void addBufferPasses(OpPassManager &function,
                            const CompileOptions &options) {
  if (options.optimize) {
    if (int64_t bytes = options.chunkBytes
                            ? options.chunkBytes
                            : TargetDescription::of(options).feedBytes)
      function.addPass(createFeedKernelsPass({bytes}));
    function.addPass(createNestPiecesPass());
  }
  if (options.chunkBytes)
    function.addPass(createChunkCallsPass({options.chunkBytes}));
  addCleanUp(function);
  if (options.optimize)
    function.addPass(createPlaceWaitsPass());
}

void addLowering(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(createInlinePass({options.entry}));
  addConfigure(passes, options);
  passes.addNestedPass<func::FuncOp>(createCheckPass());
  passes.addPass(createGradPass());
  addTensorPasses(passes.nest<func::FuncOp>(), options);
  passes.addPass(createConvertShoalToNcclPass());
  addBufferPasses(passes.nest<func::FuncOp>(), options);
  passes.addPass(createPlanPoolPass());
  passes.addNestedPass<func::FuncOp>(createCSEPass());
  passes.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
}

void addLoweredChecks(OpPassManager &passes, const CompileOptions &options) {
  addConfigure(passes, options);
  passes.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
}

} // namespace mlir::shoal
