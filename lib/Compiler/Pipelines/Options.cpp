#include "shoal/Compiler/Options.h"
#include "TargetDescription.h"
#include "shoal/Runtime/Device/Registry.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Image.h"
#include "shoal/Support/Sizes.h"
#include "shoal/Target/Emit.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::shoal {

using namespace ::shoal::runtime;

static std::string parseChoice(const std::string &text,
                               ArrayRef<StringRef> choices) {
  if (!llvm::is_contained(choices, text))
    fail("expected ", llvm::join(choices, " or "), ", but got '", text, "'");
  return text;
}

static std::string parsePath(const std::string &text) {
  if (text.empty())
    fail("expected a file's name, but got an empty one");
  return text;
}

static std::string parseCpu(const std::string &text) {
  if (failed(findCpu(text)))
    fail("expected native, or LLVM's name of a 64-bit x86 processor such as "
         "x86-64-v3, but got '",
         text, "'");
  return text;
}

std::vector<Option> describeOptions(CompileOptions &options) {
  using Text = const std::string &;
  return {
      {"--replicas", "N", "The number of replicas, unless the module gives it",
       [&](Text text) {
         options.replicas = parseInteger(text, 1, maxReplicas);
       }},
      {"--entry", "NAME", "The function to run (main)",
       [&](Text text) { options.entry = text; }},
      {"--backend", runtime::nameBackends(nullptr, "|"),
       "What runs the replicas (threads, or nccl for a GPU target)",
       [&](Text text) {
         options.backend = text;
         TargetDescription::of(options);
       }},
      {"--target", "cpu|a100|h100|h200|FILE.json",
       "The machine to plan for (cpu, or a100 for nccl)",
       [&](Text text) {
         options.target = text;
         // A file is read once, since it may be a pipe.
         options.target = TargetDescription::of(options).source;
       }},
      {"--capabilities", "native|nccl",
       "Use all that the back end offers, or only what NCCL does (native)",
       [&](Text text) {
         options.onlyNccl = parseChoice(text, {"native", "nccl"}) == "nccl";
       }},
      {"--cpu", "NAME", "The processor to compile for (" + options.cpu + ")",
       [&](Text text) { options.cpu = parseCpu(text); }},
      {"--chunk-bytes", "B", "The most bytes in a call's larger buffer",
       [&](Text text) { options.chunkBytes = parseBytes(text); }},
      {"--bucket-bytes", "B",
       "Combine calls up to this size (chosen by predicted time)",
       [&](Text text) { options.bucketBytes = parseBytes(text); }},
      {"-O0", "", "Only lower the collectives, and wait for each at once",
       [&](Text) { options.optimize = false; }},
      {"--deterministic", "", "Never reassociate a float sum",
       [&](Text) { options.deterministic = true; }},
      {"--tf32", "", "Let a GPU round the inputs of f32 matmuls to TF32",
       [&](Text) { options.tf32 = true; }},
      {"--wire", "f32|bf16", "What sums of f32 are sent as (f32)",
       [&](Text text) {
         options.bf16Wire = parseChoice(text, {"f32", "bf16"}) == "bf16";
       }},
      {"--check-shared", "", "Test each shoal.assume_shared while running",
       [&](Text) { options.checkShared = true; }},
      {"--trace", "FILE.json",
       "Where to write the predicted timeline, for Perfetto",
       [&](Text text) { options.trace = parsePath(text); }},
      {"--html", "FILE.html",
       "Where to write a page with the predicted timeline, the pool and the "
       "calls",
       [&](Text text) { options.html = parsePath(text); }},
      {"--remarks", "", "Tell of each rewrite that is made or declined",
       [&](Text) { options.remarks = true; }},
      {"--shard-state", "0|1|2|3",
       "Shard no state, the optimizer's, gradients too, or weights too (1 if "
       "it is faster)",
       [&](Text text) { options.shardState = parseInteger(text, 0, 3); }},
      {"--shard-size", "K",
       "How many replicas share one copy of sharded state (all that can)",
       [&](Text text) {
         options.shardSize = parseInteger(text, 2, maxReplicas);
       }},
      {"--shard-chunk-bytes", "B",
       "The size of the chunks that state is packed in",
       [&](Text text) { options.shardChunkBytes = parseBytes(text); }},
      {"--memory-limit", "BYTES", "The most memory that a replica may use",
       [&](Text text) { options.memoryLimit = parseBytes(text); }},
  };
}

} // namespace mlir::shoal
