// The functions of cuBLAS.

#include "Blas/Gemm.h"
#include "Driver/Stream.h"

#include <cstring>

using namespace shoal::sim;

namespace {

struct Handle {
  static constexpr std::string_view kind = "cuBLAS handle";

  Device &device;
  CUstream stream = nullptr;
  Range workspace = {};
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

struct Rejection {
  cublasStatus_t status;
  const char *expected;
};

void require(bool holds, const char *expected,
             cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE) {
  if (!holds)
    throw Rejection{status, expected};
}

cublasStatus_t blasCall(std::string_view call,
                        const std::function<void()> &body) {
  std::scoped_lock lock(machine().mutex);
  if (int code = machine().injectedError(call, contextStack().back(),
                                         CUBLAS_STATUS_EXECUTION_FAILED))
    return static_cast<cublasStatus_t>(code);
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Rejection &rejection) {
    Refusal{{}, concat("expected ", rejection.expected)}.print(call);
    return rejection.status;
  } catch (const Refusal &refusal) {
    refusal.print(call);
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

Handle &handleOf(cublasHandle_t handle) {
  require(handle, "a handle", CUBLAS_STATUS_NOT_INITIALIZED);
  return *machine().get<Handle>(handle);
}

/// The type of the sums, alpha and beta, if cuBLAS has such a product.
std::optional<cudaDataType> accumulatorOf(cublasComputeType_t compute,
                                          cudaDataType in, cudaDataType out) {
  bool isHalf = in == CUDA_R_16F || in == CUDA_R_16BF;
  switch (compute) {
  case CUBLAS_COMPUTE_32F:
  case CUBLAS_COMPUTE_32F_PEDANTIC:
    if ((isHalf && out == in) ||
        ((isHalf || in == CUDA_R_8I) && out == CUDA_R_32F))
      return CUDA_R_32F;
    [[fallthrough]];
  case CUBLAS_COMPUTE_32F_FAST_TF32:
  case CUBLAS_COMPUTE_32F_FAST_16F:
  case CUBLAS_COMPUTE_32F_FAST_16BF:
    if (in == out && (in == CUDA_R_32F || in == CUDA_C_32F))
      return in;
    break;
  case CUBLAS_COMPUTE_64F:
  case CUBLAS_COMPUTE_64F_PEDANTIC:
    if (in == out && (in == CUDA_R_64F || in == CUDA_C_64F))
      return in;
    break;
  case CUBLAS_COMPUTE_32I:
  case CUBLAS_COMPUTE_32I_PEDANTIC:
    if (in == CUDA_R_8I && out == CUDA_R_32I)
      return out;
    break;
  default:
    violation(concat("cuBLAS compute type ", compute, " is not simulated"));
  }
  return std::nullopt;
}

int fractionBitsOf(cublasComputeType_t compute, cublasMath_t math) {
  if (compute == CUBLAS_COMPUTE_32F_FAST_16BF)
    return 7;
  bool isTf32 = compute == CUBLAS_COMPUTE_32F &&
                (math & 15) == CUBLAS_TF32_TENSOR_OP_MATH;
  return isTf32 || compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                 compute == CUBLAS_COMPUTE_32F_FAST_16F
             ? 10
             : 0;
}

Matrices operand(const void *data, cudaDataType type,
                 cublasOperation_t operation, int64_t rows, int64_t columns,
                 int64_t leading, int64_t stride) {
  require(operation <= CUBLAS_OP_C, "a known operation");
  if (operation != CUBLAS_OP_N)
    std::swap(rows, columns);
  require(rows >= 0 && columns >= 0, "sizes that are not negative");
  require(leading >= std::max<int64_t>(1, rows),
          "a leading dimension of at least 1 and the stored number of rows");
  require(sizeOf(type), "a known type", CUBLAS_STATUS_NOT_SUPPORTED);
  if (addressOf(data) % sizeOf(type))
    violation("cuBLAS is given a misaligned matrix");
  return {addressOf(data), type, operation, rows, columns, leading, stride};
}

/// Each shape may run a kernel of its own, which is loaded at its first use.
void loadKernel(const Gemm &gemm, const Device &device) {
  static auto &loaded = *new std::set<std::array<int64_t, 9>>;
  if (environmentText("CUDA_MODULE_LOADING") != "EAGER" &&
      loaded
          .insert({device.ordinal, gemm.a.type, gemm.c.type, gemm.a.operation,
                   gemm.b.operation, gemm.c.rows, gemm.c.columns, gemm.depth,
                   gemm.batches})
          .second)
    machine().requireNoCommunication("the lazy load of a cuBLAS kernel, for "
                                     "the first product of its shape,");
}

void enqueue(const Handle &handle, const Gemm &gemm) {
  Stream &stream = currentStream(handle.stream);
  if (&stream.device != &handle.device)
    violation("a cuBLAS handle is used while another GPU is current");
  loadKernel(gemm, handle.device);
  ++handle.device.counts.blasCalls;
  // Without a workspace, cuBLAS captures an allocation.
  if (stream.end.capture && !handle.workspace.size())
    ++handle.device.counts.allocations;
  auto step = [gemm, workspace = handle.workspace](Access &access) {
    if (std::byte *scratch = access.write(workspace))
      std::memset(scratch, poison, std::min<size_t>(workspace.size(), 4096));
    gemm.run(access);
    return true;
  };
  constexpr const char *name = "cublasGemmStridedBatchedEx";
  stream.enqueue({name, {name}, step});
}

int version() {
  return environmentNumber("SHOAL_SIM_CUBLAS_VERSION", CUBLAS_VERSION);
}

} // namespace

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  return blasCall(__func__, [&] {
    Device &device = currentDevice();
    ++device.counts.allocations;
    machine().requireQuiet("cublasCreate");
    *handle = machine().addHandle<cublasHandle_t>(
        std::make_shared<Handle>(Handle{device}));
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return blasCall(__func__, [&] {
    if (!handleOf(handle).device.retains)
      violation("wrong teardown order: a context is released before its cuBLAS "
                "handle is destroyed");
    machine().requireQuiet("cublasDestroy");
    machine().destroy<Handle>(handle);
  });
}

cublasStatus_t cublasGetVersion(cublasHandle_t, int *result) {
  return blasCall(__func__, [&] { *result = version(); });
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *result) {
  return blasCall(__func__, [&] {
    *result = type == MAJOR_VERSION   ? version() / 10000
              : type == MINOR_VERSION ? version() / 100 % 100
                                      : version() % 100;
  });
}

const char *cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
#define SHOAL_STATUS(name)                                                     \
  case CUBLAS_STATUS_##name:                                                   \
    return "CUBLAS_STATUS_" #name
    SHOAL_STATUS(SUCCESS);
    SHOAL_STATUS(NOT_INITIALIZED);
    SHOAL_STATUS(ALLOC_FAILED);
    SHOAL_STATUS(INVALID_VALUE);
    SHOAL_STATUS(EXECUTION_FAILED);
    SHOAL_STATUS(NOT_SUPPORTED);
  default:
    return "CUBLAS_STATUS_INTERNAL_ERROR";
  }
}

const char *cublasGetStatusString(cublasStatus_t status) {
  return cublasGetStatusName(status);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return blasCall(__func__, [&] {
    handleOf(handle).stream = stream;
    // As documented, this also forgets the workspace.
    handleOf(handle).workspace = {};
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t bytes) {
  return blasCall(__func__, [&] {
    require(addressOf(workspace) % 256 == 0,
            "a workspace aligned to 256 bytes");
    handleOf(handle).workspace = rangeOf(addressOf(workspace), bytes);
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return blasCall(__func__, [&] { handleOf(handle).math = mode; });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t aOperation,
    cublasOperation_t bOperation, int64_t m, int64_t n, int64_t k,
    const void *alpha, const void *a, cudaDataType aType, int64_t aLeading,
    long long aStride, const void *b, cudaDataType bType, int64_t bLeading,
    long long bStride, const void *beta, void *c, cudaDataType cType,
    int64_t cLeading, long long cStride, int64_t batches,
    cublasComputeType_t compute, cublasGemmAlgo_t) {
  return blasCall(__func__, [&] {
    const Handle &state = handleOf(handle);
    require(batches >= 0 && alpha && beta, "a batch count, alpha and beta");
    if (std::max(addressOf(alpha), addressOf(beta)) >= firstDeviceAddress)
      violation("cuBLAS reads alpha and beta on the host");
    std::optional<cudaDataType> sum = accumulatorOf(compute, aType, cType);
    if (!sum || aType != bType)
      throw Rejection{CUBLAS_STATUS_NOT_SUPPORTED, "types that go together"};
    Gemm gemm{operand(a, aType, aOperation, m, k, aLeading, aStride),
              operand(b, bType, bOperation, k, n, bLeading, bStride),
              operand(c, cType, CUBLAS_OP_N, m, n, cLeading, cStride),
              k,
              batches,
              loadElement(alpha, *sum),
              loadElement(beta, *sum),
              *sum,
              fractionBitsOf(compute, state.math)};
    require(*sum != CUDA_R_32I ||
                (addressOf(a) | addressOf(b) | aLeading | bLeading) % 4 == 0,
            "8-bit matrices and their columns aligned to 4 bytes",
            CUBLAS_STATUS_NOT_SUPPORTED);
    if (m && n && batches)
      enqueue(state, gemm);
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t aOperation,
    cublasOperation_t bOperation, int m, int n, int k, const void *alpha,
    const void *a, cudaDataType aType, int aLeading, long long aStride,
    const void *b, cudaDataType bType, int bLeading, long long bStride,
    const void *beta, void *c, cudaDataType cType, int cLeading,
    long long cStride, int batches, cublasComputeType_t compute,
    cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(
      handle, aOperation, bOperation, m, n, k, alpha, a, aType, aLeading,
      aStride, b, bType, bLeading, bStride, beta, c, cType, cLeading, cStride,
      batches, compute, algorithm);
}
