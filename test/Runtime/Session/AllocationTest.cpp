/// \file
/// Counts each thread's allocations, by replacing the global `operator new`.

#include "Rig.h"

#include <cstdlib>

// Sanitizers bring their own, which check more.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SHOAL_HAS_SANITIZER
#endif

static thread_local int64_t allocations = 0;

#ifndef SHOAL_HAS_SANITIZER
void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }
#endif

namespace shoal::runtime {
namespace {

TEST(Session, AStepAllocatesNothing) {
#ifdef SHOAL_HAS_SANITIZER
  GTEST_SKIP() << "the sanitizer owns operator new";
#endif
  Manifest manifest = Rig::manifestOf(3);
  manifest.report.calls.resize(3);
  Rig(manifest).run([](const Step &step) {
    int64_t before = allocations, values[3] = {};
    step.call(callOf(ShoalAllGather), &step.id, values);
    step.groupStart();
    step.start(callOf(ShoalSend), &step.id, nullptr, (step.id + 1) % 3);
    step.start(callOf(ShoalRecv), nullptr, values, (step.id + 2) % 3);
    step.wait(step.groupEnd());
    EXPECT_EQ(allocations, before);
  });
  EXPECT_GT(allocations, 0) << "making the session should have been counted";
}

} // namespace
} // namespace shoal::runtime
