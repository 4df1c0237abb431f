#include "Rig.h"
#include "Runtime/Device/Backend.h"

namespace shoal::runtime {
namespace {

int sessionsMade = 0;

/// Counts its sessions, and leaves their work to the default back end.
const struct Counting final : Platform {
  std::shared_ptr<Backend> create(const Manifest &manifest, Code code,
                                  std::span<const Place> places,
                                  const SessionOptions &options,
                                  Monitor &monitor) const override {
    ++sessionsMade;
    return listBackends().front().platform().create(manifest, code, places,
                                                    options, monitor);
  }
} counting;

Manifest manifestFor(const char *backend) {
  Manifest manifest = Rig::manifestOf(2);
  manifest.backend = backend;
  return manifest;
}

TEST(Registry, TheLinkerKeepsEveryBackEndAndTheDefaultIsFirst) {
  EXPECT_EQ(listBackends().front().name, "threads");
  EXPECT_EQ(findBackend("mpi").countLocal(4), 1);
  EXPECT_TRUE(findBackend("nccl").usesGpus);
}

TEST(Registry, ASessionRunsOnABackEndThatOnlyRegistered) {
  registerBackend({.name = "counting", .implementation = &counting});
  EXPECT_EQ(listBackends().front().name, "threads");
  int before = sessionsMade;
  std::array<int64_t, 2> sums = {3, 4};
  Rig(manifestFor("counting")).run([&](const Step &step) {
    step.call(callOf(ShoalAllReduce), &sums[step.id], &sums[step.id]);
  });
  EXPECT_THAT(sums, testing::Each(7));
  EXPECT_EQ(sessionsMade, before + 1);
}

TEST(Registry, ABackEndThatWasNotBuiltNamesTheRemedy) {
  registerBackend({.name = "unbuilt", .remedy = "install its library"});
  EXPECT_THAT(messageOf([] { Rig rig(manifestFor("unbuilt")); }),
              testing::Eq("this build of Shoal has no 'unbuilt' back end; "
                          "install its library"));
}

} // namespace
} // namespace shoal::runtime
