#include "Ranks.h"
#include "Scalars.h"

#include <cmath>
#include <cublas_v2.h>

namespace shoal::sim::test {
namespace {

using Floats = std::vector<float>;

/// A handle on a GPU's stream, and the arguments of a product: by default the
/// matrices [1 3; 2 4] and [5 7; 6 8].
struct Product {
  explicit Product(Gpu &gpu)
      : gpu(gpu), a(gpu.upload<f32>({1, 2, 3, 4})),
        b(gpu.upload<f32>({5, 6, 7, 8})), c(gpu.allocate(64)) {
    ok(cublasCreate(&handle));
    ok(cublasSetStream(handle, gpu.stream));
  }
  ~Product() { ok(cublasDestroy(handle)); }

  cublasStatus_t run() const {
    return cublasGemmStridedBatchedEx(
        handle, aOperation, CUBLAS_OP_N, size, size, size, alpha.data(),
        pointer(a), in, aLeading, 0, pointer(b), in, size, 0, beta.data(),
        pointer(c), out, size, cStride, batches, compute, CUBLAS_GEMM_DEFAULT);
  }
  Floats result(size_t count = 4) const {
    ok(run());
    return gpu.download<f32>(c, count);
  }

  Gpu &gpu;
  cublasHandle_t handle = nullptr;
  CUdeviceptr a, b, c;
  cublasOperation_t aOperation = CUBLAS_OP_N;
  int size = 2, aLeading = 2, cStride = 4, batches = 1;
  Floats alpha = {1, 0}, beta = {0, 0};
  cudaDataType in = CUDA_R_32F, out = CUDA_R_32F;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

SHOAL_CLEAN_TEST(Blas, MultipliesColumnMajorBatchesWithoutReadingTheResult) {
  Gpu gpu;
  Product product(gpu);
  product.batches = 2;
  EXPECT_EQ(product.result(8), (Floats{23, 34, 31, 46, 23, 34, 31, 46}));
}

SHOAL_CLEAN_TEST(Blas, TransposesPadsAndScales) {
  Gpu gpu;
  Product product(gpu);
  product.a = gpu.upload<f32>({1, 2, NAN, 3, 4});
  product.c = gpu.upload<f32>({1, 1, 1, 1});
  product.aLeading = 3;
  product.aOperation = CUBLAS_OP_T;
  product.alpha[0] = 2;
  product.beta[0] = 100;
  EXPECT_EQ(product.result(), (Floats{134, 178, 146, 206}));
}

SHOAL_CLEAN_TEST(Blas, SumsHalvesInF32) {
  Gpu gpu;
  Product product(gpu);
  product.a = gpu.upload<f16>({2048, 0, 1, 0});
  product.b = gpu.upload<f16>({1, 1, 0, 0});
  product.in = CUDA_R_16F;
  EXPECT_EQ(product.result(), (Floats{2049, 0, 0, 0}));
}

SHOAL_CLEAN_TEST(Blas, ConjugatesComplexNumbers) {
  Gpu gpu;
  Product product(gpu);
  product.size = 1;
  product.in = product.out = CUDA_C_32F;
  product.aOperation = CUBLAS_OP_C;
  EXPECT_EQ(product.result(2), (Floats{17, -4}));
}

SHOAL_CLEAN_TEST(Blas, Tf32LosesBits) {
  Gpu gpu;
  Product product(gpu);
  product.size = 1;
  product.a = gpu.upload<f32>({4097});
  EXPECT_EQ(product.result(1)[0], 5 * 4097);
  ok(cublasSetMathMode(product.handle, CUBLAS_TF32_TENSOR_OP_MATH));
  EXPECT_EQ(product.result(1)[0], 5 * 4096);
}

SHOAL_CLEAN_TEST(Blas, RefusesBadArguments) {
  Gpu gpu;
  Product product(gpu);
  product.aLeading = 1;
  EXPECT_EQ(product.run(), CUBLAS_STATUS_INVALID_VALUE);
  product.aLeading = 2;
  product.out = CUDA_R_16F;
  EXPECT_EQ(product.run(), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(cublasSetWorkspace(product.handle, pointer(product.c + 8), 8),
            CUBLAS_STATUS_INVALID_VALUE);
}

SHOAL_CLEAN_TEST(Blas, IsCaptured) {
  Gpu gpu;
  Product product(gpu);
  CUgraphExec graph = gpu.capture([&] { ok(product.run()); });
  ok(cuGraphLaunch(graph, gpu.stream));
  EXPECT_EQ(gpu.download<f32>(product.c, 4), (Floats{23, 34, 31, 46}));
  ok(cuGraphExecDestroy(graph));
}

SHOAL_VIOLATION_TEST(Blas, MatrixPastTheEnd, "illegal address") {
  Gpu gpu;
  Product product(gpu);
  product.aLeading = 3;
  product.result();
}

SHOAL_VIOLATION_TEST(Blas, ResultOverAnInput, "illegal overlap") {
  Gpu gpu;
  Product product(gpu);
  product.c = product.a;
  product.result();
}

SHOAL_VIOLATION_TEST(Blas, ResultsOverEachOther, "illegal overlap") {
  Gpu gpu;
  Product product(gpu);
  product.batches = 2;
  product.cStride = 3;
  product.result();
}

SHOAL_VIOLATION_TEST(Blas, WorkspaceUsedElsewhere,
                     "missing event.*cublasGemm") {
  Gpu gpu;
  Product product(gpu);
  CUdeviceptr workspace = gpu.allocate(256);
  ok(cublasSetWorkspace(product.handle, pointer(workspace), 256));
  set(workspace, 0, gpu.other);
  product.result();
}

SHOAL_VIOLATION_TEST(Blas, FirstProductBetweenLaunches,
                     "load of a cuBLAS kernel") {
  onThreads(2, [](Rank &r) {
    Product product(r);
    r.meet();
    r.sum(product.c);
    product.run();
  });
}

} // namespace
} // namespace shoal::sim::test
