// Each check of the interpreter fires.

#include "Harness.h"

namespace shoal::sim::test {
namespace {

/// A kernel with the buffer's address in %buffer, the thread in %tx, and %low
/// set in the first 16 threads. The body is on line 2.
std::string kernel(const std::string &body) {
  return ".version 8.0 .target sm_80 .address_size 64 "
         ".visible .entry k(.param .u64 p) { .reg .b64 %buffer; "
         ".reg .b32 %tx, %r<4>; .reg .pred %low; .shared .align 4 .b8 s[8]; "
         "ld.param.b64 %buffer, [p]; mov.u32 %tx, %tid.x; "
         "setp.lt.u32 %low, %tx, 16;\n" +
         body + "}";
}

void run(const char *body) {
  Gpu gpu;
  ok(gpu.launch(gpu.load(kernel(body)), "k", 1, 64, {gpu.allocate(20)}));
}

void expectFault(const char *body, const char *pattern) {
  expectViolation(pattern, [=] { run(body); });
}

void expectRejected(const std::string &text, const char *pattern) {
  expectClean(
      [&] {
        Gpu gpu;
        CUmodule module;
        EXPECT_EQ(cuModuleLoadData(&module, text.c_str()),
                  CUDA_ERROR_INVALID_PTX);
      },
      pattern);
}

TEST(PtxFault, UnknownInstruction) {
  expectRejected(kernel("frob.b32 %r1, %r2;"),
                 "line 2: unknown instruction 'frob.b32'");
}

TEST(PtxFault, UnknownModifier) {
  expectRejected(kernel("add.wild.f32 %r1, %r2, %r3;"), "unknown instruction");
}

TEST(PtxFault, WrongNumberOfOperands) {
  expectRejected(kernel("add.s32 %r1, %r2;"), "expected 3 operands");
}

TEST(PtxFault, UnresolvedFunction) {
  expectRejected(kernel("call.uni __nv_expf, ();"),
                 "unresolved function '__nv_expf'");
}

TEST(PtxFault, TruncatedText) {
  expectRejected(kernel("").substr(0, 90), "line 1: the text ends too early");
}

TEST(PtxFault, AccessPastTheEnd) {
  expectFault("ld.global.v2.b32 {%r0, %r1}, [%buffer+16];",
              "kernel k on GPU 0: line 2, block .*no allocation holds the 8 "
              "bytes at offset 16 of 20");
}

TEST(PtxFault, AccessBeforeTheStart) {
  expectFault("st.global.b32 [%buffer+-4], 0;", "illegal address");
}

TEST(PtxFault, MisalignedVector) {
  expectFault("ld.global.v2.b32 {%r0, %r1}, [%buffer+4];", "misaligned");
}

TEST(PtxFault, NonCoherentLoadOfWrittenBytes) {
  expectFault("st.global.b32 [%buffer], 0; ld.global.nc.b32 %r0, [%buffer];",
              "ld.global.nc reads bytes that this kernel wrote");
}

TEST(PtxFault, SharedAccessPastTheEnd) {
  expectFault("st.shared.b32 [s+8], 0;", "outside the 8 bytes of shared");
}

TEST(PtxFault, UnwrittenSharedMemory) {
  expectFault("ld.shared.b32 %r0, [s];", "read of unwritten shared memory");
}

TEST(PtxFault, MissingBarrierAfterAWrite) {
  expectFault("setp.eq.u32 %low, %tx, 0; @%low st.shared.b32 [s], 1;"
              "bar.sync 0; @%low st.shared.b32 [s], 2; ld.shared.b32 %r0, [s];",
              "missing barrier");
}

TEST(PtxFault, MissingBarrierAfterARead) {
  expectFault("setp.eq.u32 %low, %tx, 0; @%low st.shared.b32 [s], 1;"
              "bar.sync 0; ld.shared.b32 %r0, [s]; @%low st.shared.b32 [s], 2;",
              "missing barrier: thread [0-9]+ read");
}

TEST(PtxFault, BarrierThatSomeThreadsSkip) {
  expectFault("@%low bra end; bar.sync 0; end: ret;", "barrier divergence");
}

TEST(PtxFault, TwoDifferentBarriers) {
  expectFault("setp.lt.u32 %low, %tx, 32; @%low bra two; bar.sync 0; ret;"
              "two: bar.sync 0;",
              "barrier divergence");
}

TEST(PtxFault, ShuffleWithoutItsOwnLane) {
  expectFault("shfl.sync.idx.b32 %r0, %tx, 0, 31, 1;", "own member mask");
}

SHOAL_VIOLATION_TEST(PtxFault, MemoryOfAnotherGpu,
                     "GPU 1 uses memory of GPU 0") {
  Gpu first(0);
  CUdeviceptr buffer = first.allocate(4);
  Gpu second(1);
  ok(second.launch(second.load(kernel("st.b32 [%buffer], 0;")), "k", 1, 1,
                   {buffer}));
}

SHOAL_CLEAN_TEST(PtxFault, TrapIsAStickyError) {
  Gpu gpu;
  ok(gpu.launch(gpu.loadKernels(), "stop", 1, 1, {}));
  EXPECT_EQ(cuStreamSynchronize(gpu.stream), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
  std::_Exit(0);
}

SHOAL_CLEAN_TEST(PtxFault, BadLaunchShapesAreRefused) {
  Gpu gpu;
  CUmodule module = gpu.load(kernel(""));
  EXPECT_EQ(gpu.launch(module, "k", 0, 1, {0}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(gpu.launch(module, "k", 1, 1025, {0}), CUDA_ERROR_INVALID_VALUE);
}

TEST(PtxFault, TargetNewerThanTheGpu) {
  expectClean(
      [] {
        setVariable("SHOAL_SIM_CAPABILITY", "75");
        Gpu gpu;
        CUmodule module;
        EXPECT_EQ(cuModuleLoadData(&module, kernel("").c_str()),
                  CUDA_ERROR_INVALID_PTX);
      },
      "the PTX is for sm_80, but the GPU is sm_75");
}

} // namespace
} // namespace shoal::sim::test
