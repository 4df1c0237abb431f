#include "FileRig.h"
#include "Runtime/Array/MemoryLimit.h"
#include "Runtime/Cli/JoinJob.h"
#include "Runtime/Cli/ProgressLine.h"
#include "Runtime/Image/Shape.h"

#include <sys/stat.h>
#include <thread>

namespace shoal::runtime {
namespace {

using Words = std::vector<std::string>;
using testing::HasSubstr;

int64_t doNothing(const ShoalFunctions *, ShoalReplica *, int64_t,
                  void *const *, void *) {
  return 0;
}

/// Adds the replica's id plus one to the first i32 of the first buffer.
int64_t addId(const ShoalFunctions *, ShoalReplica *, int64_t id,
              void *const *buffers, void *) {
  *static_cast<int32_t *>(buffers[0]) += static_cast<int32_t>(id + 1);
  return 0;
}

/// Runs programs whose results are their arguments, seen in another layout.
class RunnerTest : public InFolder {
protected:
  RunnerTest() { manifest.replicas = 4; }

  /// Adds an argument and a result in one buffer.
  void addPair(const std::string &name, const Shape &shape,
               std::string_view type = "i32") {
    Signature &signature = manifest.signature;
    Tensor tensor;
    tensor.name = name;
    tensor.location = "p.mlir:1:2";
    tensor.type = findElementType(type);
    tensor.shape = shape;
    tensor.buffer = std::ssize(signature.bufferBytes);
    signature.bufferBytes.push_back(
        byteCount(shape, tensor.type->bytes).value_or(0));
    signature.arguments.push_back(tensor);
    signature.results.push_back(tensor);
  }
  Tensor &argument() { return manifest.signature.arguments.back(); }
  Tensor &result() { return manifest.signature.results.back(); }

  /// Returns what is printed, without spaces and line breaks.
  std::string run(const Words &inputs, const Words &outputs = {}) {
    options.inputs = inputs;
    options.outputs = outputs;
    std::ostringstream out;
    auto restore = [](std::streambuf *old) { std::cout.rdbuf(old); };
    std::unique_ptr<std::streambuf, decltype(restore)> redirect(
        std::cout.rdbuf(out.rdbuf()));
    runEntry(manifest, {entry}, options);
    std::string text = out.str();
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  }
  /// Returns the printed value of the only result.
  std::string value(const std::string &input) {
    std::string text = run({input});
    return text.substr(text.find('=') + 1);
  }

  static std::string npy(const std::string &header, std::string_view data) {
    return concat("\x93NUMPY\x01", '\0', char(header.size()), '\0', header,
                  data);
  }

  const Groups all = {{0, 1, 2, 3}}, pairs = {{0, 1}, {2, 3}},
               across = {{0, 2}, {1, 3}};
  Manifest manifest;
  RunOptions options;
  ShoalEntry entry = doNothing;
};

TEST_F(RunnerTest, PrintsNamesTypesAndValues) {
  addPair("x", {});
  addPair("y", {0}, "f16");
  EXPECT_EQ(run({"[1,2,3,4]", "[[],[],[],[]]"}),
            "x:tensor<4xi32>=[1,2,3,4]y:tensor<4x0xf16>=[]");
}

TEST_F(RunnerTest, GivesEachGroupItsEntry) {
  addPair("x", {});
  argument().shared = across;
  EXPECT_EQ(value("[7,8]"), "[7,8,7,8]");
  argument().shared = all;
  EXPECT_EQ(value("7"), "[7,7,7,7]");
}

TEST_F(RunnerTest, PadsThePiecesOfASplit) {
  addPair("x", {2, 2});
  argument().cuts = {{0, 3, across}, {1, 3, pairs}};
  EXPECT_EQ(value("[[1,2,3],[4,5,6],[7,8,9]]"),
            "[[[1,2],[4,5]],[[3,0],[6,0]],[[7,8],[0,0]],[[9,0],[0,0]]]");
}

TEST_F(RunnerTest, CutsOneDimensionTwice) {
  addPair("x", {2});
  argument().cuts = {{0, 5, {{2, 0}, {3, 1}}}, {0, 3, pairs}};
  EXPECT_EQ(value("[1,2,3,4,5]"), "[[4,5],[0,0],[1,2],[3,0]]");
}

TEST_F(RunnerTest, JoinsASplitResultWithoutItsPadding) {
  addPair("x", {2, 1});
  result().cuts = {{1, 3, all}};
  std::string pieces = "[[[1],[4]],[[2],[5]],[[3],[6]],[[9],[9]]]";
  EXPECT_EQ(value(pieces), "[[1,2,3],[4,5,6]]");
  run({pieces}, {"x.npy"});
  argument().cuts = result().cuts;
  EXPECT_EQ(value("x.npy"), "[[1,2,3],[4,5,6]]");
}

TEST_F(RunnerTest, RefusesAResultOnWhichReplicasDisagree) {
  addPair("x", {1});
  result().shared = pairs;
  EXPECT_EQ(value("[[1],[1],[2],[2]]"), "[[1],[2]]");
  EXPECT_FAILS(run({"[[1],[1],[2],[3]]"}, {"x.npy"}),
               "replicas 2 and 3 differ");
  result().cuts = {{0, 2, pairs}};
  EXPECT_FAILS(run({"[[1],[2],[1],[3]]"}, {"x.npy"}),
               "replicas 1 and 3 differ");
  EXPECT_EQ(listFolder(), Names{});
}

TEST_F(RunnerTest, StreamsAValuePerStep) {
  addPair("x", {});
  argument().stream = result().stream = true;
  result().shared = pairs;
  options.steps = 2;
  EXPECT_EQ(value("[[1,1,2,2],[3,3,4,4],[5,6,7,8]]"), "[[1,2],[3,4]]");
  options.steps = 3;
  for (const Words &outputs : {Words{}, Words{"x.npy"}, Words{"/dev/null"}})
    EXPECT_FAILS(run({"[[1,1,2,2],[3,3,4,4],[5,6,7,7]]"}, outputs),
                 "differs from another in step 2");
  options.steps = 4;
  EXPECT_FAILS(run({"[[1,1,2,2]]"}), "at least 4 for --steps 4");
}

TEST_F(RunnerTest, ExplainsAWrongShape) {
  addPair("x", {2});
  EXPECT_EQ(messageOf([&] { run({"[1,2]"}); }),
            "p.mlir:1:2: argument 'x': expected tensor<4x2xi32>, but the "
            "literal holds tensor<2xi32>; it has a leading axis of 4, with one "
            "entry for each replica");
}

TEST_F(RunnerTest, CountsInputsAndOutputs) {
  addPair("x", {});
  addPair("y", {});
  EXPECT_FAILS(run({"random"}), "argument 'y' has no input");
  EXPECT_FAILS(run(Words(3, "random")), "expected 2 --input");
  EXPECT_FAILS(run(Words(2, "random"), {"x.npy"}), "expected 2 --output");
}

TEST_F(RunnerTest, RandomValuesDoNotDependOnTheLayout) {
  addPair("x", {3, 4}, "f32");
  argument().shared = result().shared = all;
  std::string whole = value("random");
  argument().shape = result().shape = {3, 1};
  argument().cuts = result().cuts = {{1, 4, all}};
  EXPECT_EQ(value("random"), whole);
}

TEST_F(RunnerTest, ReadsFortranOrderAndBigEndian) {
  addPair("x", {2}, "i16");
  writeFile("x.npy", npy("{'descr':'>u2','fortran_order':True,'shape':(4,2)}",
                         {"\0\1\0\2\0\3\0\4\0\5\0\6\0\7\1\0", 16}));
  EXPECT_EQ(value("x.npy"), "[[1,5],[2,6],[3,7],[4,256]]");
}

TEST_F(RunnerTest, ReadsAPipe) {
  addPair("x", {}, "i8");
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  std::jthread writer(
      writeFile, "pipe",
      npy("{'descr':'|i1','fortran_order':False,'shape':(4,)}", "\1\2\3\4"));
  EXPECT_EQ(value("pipe"), "[1,2,3,4]");
}

TEST_F(RunnerTest, SurvivesAnyCutOrChangedByteInAFile) {
  addPair("x", {2});
  for (const char *path : {"x.npy", "x.safetensors"}) {
    run({"random"}, {path});
    std::string bytes = readFile(path);
    for (size_t i = 0; i < bytes.size(); ++i) {
      writeFile(path, bytes.substr(0, i));
      EXPECT_FAILS(run({path}), concat("cannot read '", path));
      for (char wrong : {'9', '-', '\xff'}) {
        writeFile(path, bytes.substr(0, i) + wrong + bytes.substr(i + 1));
        EXPECT_THAT(messageOf([&] { run({path}); }),
                    testing::AnyOf("no error", HasSubstr(path)));
      }
    }
  }
}

TEST_F(RunnerTest, BenchmarkChangesNoResult) {
  addPair("x", {});
  argument().next = 0;
  entry = addId;
  options.steps = 3;
  options.benchmark = true;
  options.report = "report.json";
  EXPECT_THAT(run({"[0,0,0,0]"}, {"x.npy"}), HasSubstr("medianstep:"));
  EXPECT_THAT(readFile("report.json"), HasSubstr("\"measured_step_us\": "));
  entry = doNothing;
  options = {};
  EXPECT_EQ(value("x.npy"), "[3,6,9,12]");
}

TEST(ProgressLine, GivesTheStepsTheRateAndTheTimeLeft) {
  EXPECT_EQ(describeProgress(0, 10, 0), "step 0 of 10 (0%)");
  EXPECT_EQ(describeProgress(1000, 4000, 250),
            "step 1000 of 4000 (25%), 250 steps/s, 0:12 left");
  EXPECT_EQ(describeProgress(1, 917, 0.25),
            "step 1 of 917 (0%), 4.0 s/step, 1:01:04 left");
}

TEST_F(RunnerTest, RefusesAPoolBeyondTheMachinesMemory) {
  manifest.poolBytes = int64_t(1) << 62;
  EXPECT_FAILS(run({}), "needs 18446744073709551616 bytes");
}

TEST_F(RunnerTest, HeedsTheLeastLimitOfItsControlGroups) {
  std::filesystem::create_directories("proc/self");
  std::filesystem::create_directories("sys/fs/cgroup/a/b");
  std::filesystem::create_directories("sys/fs/cgroup/memory");
  writeFile("sys/fs/cgroup/a/b/memory.max", "max\n");
  writeFile("sys/fs/cgroup/a/memory.max", "5000\n");
  writeFile("sys/fs/cgroup/memory/memory.limit_in_bytes", "6000\n");
  writeFile("proc/self/cgroup", "0::/a/b\n");
  EXPECT_EQ(memoryLimit("."), 5000);
  writeFile("proc/self/cgroup", "5:cpu:/a\n4:memory:/outside\n");
  EXPECT_EQ(memoryLimit("."), 6000);
}

} // namespace
} // namespace shoal::runtime
