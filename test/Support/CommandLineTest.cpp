#include "shoal/Support/CommandLine.h"
#include "FileRig.h"
#include "shoal/Runtime/Runner.h"
#include "shoal/Support/OutputFiles.h"
#include "shoal/Support/Sizes.h"

#include <csignal>

namespace shoal::runtime {
namespace {

using Words = std::vector<std::string>;
using testing::ExitedWithCode;

RunOptions parse(const Words &words, Words *rest = nullptr) {
  RunOptions options;
  Words others = applyOptions(describeOptions(options), words);
  if (rest)
    *rest = others;
  return options;
}

TEST(Options, TakeValuesInBothForms) {
  Words rest;
  RunOptions options = parse({"a", "--input", "-1", "--input=x=y", "--steps=3",
                              "--timeout", "0.5", "--benchmark", "--", "-b"},
                             &rest);
  EXPECT_EQ(options.inputs, (Words{"-1", "x=y"}));
  EXPECT_EQ(options.steps, 3);
  EXPECT_EQ(options.session.timeout.count(), 0.5);
  EXPECT_TRUE(options.benchmark);
  EXPECT_EQ(rest, (Words{"a", "-b"}));
}

TEST(Options, SuggestTheNearestFlag) {
  EXPECT_FAILS(parse({"--stpes=2"}), "did you mean '--steps'?");
  EXPECT_FAILS(parse({"--bench"}), "did you mean '--benchmark'?");
  EXPECT_FAILS(parse({"--colour"}), "--help lists the options");
}

TEST(Options, NameTheFlagThatIsMisused) {
  EXPECT_FAILS(parse({"--steps"}), "--steps: expected S after it");
  EXPECT_FAILS(parse({"--steps=0"}), "--steps: expected a whole number from 1");
  EXPECT_FAILS(parse({"--steps=1", "--steps=2"}), "--steps: expected it once");
  EXPECT_FAILS(parse({"--benchmark=1"}), "--benchmark: expected no value");
  EXPECT_FAILS(parse({"--report="}), "--report: expected a value");
  for (const char *seconds : {"0", "-1", "nan", "1e999", "2s", ""})
    EXPECT_FAILS(parse({"--timeout", seconds}), "--timeout: expected a number");
}

TEST(Options, ReadSizesWithUnits) {
  EXPECT_EQ(parseBytes("100"), 100);
  EXPECT_EQ(parseBytes("8MiB"), 8388608);
  EXPECT_EQ(parseBytes("3GiB"), 3221225472);
  for (const char *text : {"0", "-4", "KiB", "4KB", "1.5MiB", "8589934592GiB"})
    EXPECT_FAILS(parseBytes(text), "expected a positive size");
}

class ToolDeathTest : public InFolder {
protected:
  /// Runs a tool that calls `action` while it has an unfinished output.
  static void runToolThat(const std::function<void()> &action) {
    Tool tool{"tool", "", {}, [&](const std::string &file) {
                OutputFiles files;
                files.add(file).write("part");
                action();
              }};
    std::string name = "tool", file = "out";
    char *argv[] = {name.data(), file.data()};
    _exit(runTool(tool, 2, argv));
  }
};

TEST_F(ToolDeathTest, PrintsAnErrorAndExitsWithOne) {
  EXPECT_EXIT(runToolThat([] { fail("bad"); }), ExitedWithCode(1),
              "^tool: error: bad\n$");
  EXPECT_EXIT(runToolThat([] { throw std::bad_alloc(); }), ExitedWithCode(1),
              "out of memory");
}

TEST_F(ToolDeathTest, AddsNothingToAnErrorThatWasReported) {
  EXPECT_EXIT(runToolThat([] { fail(""); }), ExitedWithCode(1), "^$");
}

TEST_F(ToolDeathTest, TurnsASignalIntoAnErrorAndLeavesNoFile) {
  for (int signal : {SIGTERM, SIGBUS, SIGSEGV, SIGABRT}) {
    EXPECT_EXIT(runToolThat([&] { raise(signal); }), ExitedWithCode(1),
                "tool: error: .*SIG");
    EXPECT_EQ(listFolder(), Names{});
  }
}

TEST_F(ToolDeathTest, OutlivesAClosedPipeAndAFileSizeLimit) {
  for (int signal : {SIGPIPE, SIGXFSZ})
    EXPECT_EXIT(runToolThat([&] { raise(signal); }), ExitedWithCode(0), "^$");
}

} // namespace
} // namespace shoal::runtime
