#include "Blas/Gemm.h"

#include "Support/Float.h"

#include <cstring>

namespace shoal::sim {
namespace {

Format formatOf(cudaDataType type) {
  return type == CUDA_R_16F                         ? Format::F16
         : type == CUDA_R_16BF                      ? Format::BF16
         : type == CUDA_R_32F || type == CUDA_C_32F ? Format::F32
                                                    : Format::F64;
}

bool isComplex(cudaDataType type) {
  return type == CUDA_C_32F || type == CUDA_C_64F;
}

void storeElement(std::byte *data, cudaDataType type,
                  std::complex<double> value) {
  size_t size = sizeOf(type) / (isComplex(type) ? 2 : 1);
  for (int part = 0; part <= isComplex(type); ++part) {
    uint64_t bits =
        type == CUDA_R_32I
            ? static_cast<int64_t>(value.real())
            : encode(part ? value.imag() : value.real(), formatOf(type));
    std::memcpy(data + part * size, &bits, size);
  }
}

/// Calls `visit` with the bytes of each element of one matrix, and its row and
/// column. Only the columns are touched, not the padding between them.
template <typename Visit>
void forEachElement(const Matrices &m, int64_t batch, Access &access,
                    Ranges &touched, Visit visit) {
  if (m.rows == 0 || m.columns == 0)
    return;
  size_t size = sizeOf(m.type);
  uint64_t first = m.address + batch * m.stride * size;
  ptx::Region region = access.region(
      rangeOf(first, ((m.columns - 1) * m.leading + m.rows) * size));
  for (int64_t column = 0; column < m.columns; ++column) {
    uint64_t address = first + column * m.leading * size;
    touched.push_back(rangeOf(address, m.rows * size));
    std::byte *data = region.data + (address - region.range.begin);
    for (int64_t row = 0; row < m.rows; ++row)
      visit(data + row * size, row, column);
  }
}

/// One matrix after its operation, densely and column by column.
template <typename T>
std::vector<T> gather(const Matrices &m, int64_t batch, int fractionBits,
                      Access &access) {
  std::vector<T> dense(m.rows * m.columns);
  auto copy = [&](const std::byte *data, int64_t row, int64_t column) {
    std::complex<double> value = loadElement(data, m.type);
    if (fractionBits) {
      uint64_t mask = ~uint64_t{0} << (52 - fractionBits);
      value = {decode(encode(value.real(), Format::F64) & mask, Format::F64),
               decode(encode(value.imag(), Format::F64) & mask, Format::F64)};
    }
    T &element = dense[m.operation == CUBLAS_OP_N ? column * m.rows + row
                                                  : row * m.columns + column];
    if constexpr (std::is_arithmetic_v<T>)
      element = static_cast<T>(value.real());
    else
      element = T(m.operation == CUBLAS_OP_C ? std::conj(value) : value);
  };
  forEachElement(m, batch, access, access.footprint.reads, copy);
  return dense;
}

template <typename T>
void multiply(const Gemm &gemm, int64_t batch, Access &access) {
  int64_t rows = gemm.c.rows, depth = gemm.depth;
  std::vector<T> a = gather<T>(gemm.a, batch, gemm.fractionBits, access);
  std::vector<T> b = gather<T>(gemm.b, batch, gemm.fractionBits, access);
  std::vector<T> sums(rows * gemm.c.columns);
  for (int64_t j = 0; j < gemm.c.columns; ++j) {
    // Backwards, since no order is promised.
    for (int64_t k = depth; k--;) {
      T factor = b[j * depth + k];
      for (int64_t i = 0; i < rows; ++i)
        sums[j * rows + i] += a[k * rows + i] * factor;
    }
  }
  // A real factor must not make a NaN of an infinity's other part.
  auto scale = [](std::complex<double> factor, std::complex<double> value) {
    return factor.imag() == 0 ? factor.real() * value : factor * value;
  };
  auto store = [&](std::byte *data, int64_t row, int64_t column) {
    std::complex<double> value = scale(gemm.alpha, sums[column * rows + row]);
    if (gemm.beta != 0.0)
      value += scale(gemm.beta, loadElement(data, gemm.c.type));
    storeElement(data, gemm.c.type, value);
  };
  forEachElement(gemm.c, batch, access, access.footprint.writes, store);
}

uint64_t totalSize(const Ranges &ranges) {
  uint64_t size = 0;
  for (Range range : ranges)
    size += range.size();
  return size;
}

} // namespace

size_t sizeOf(cudaDataType type) {
  switch (type) {
  case CUDA_R_8I:
    return 1;
  case CUDA_R_16F:
  case CUDA_R_16BF:
    return 2;
  case CUDA_R_32F:
  case CUDA_R_32I:
    return 4;
  case CUDA_R_64F:
  case CUDA_C_32F:
    return 8;
  case CUDA_C_64F:
    return 16;
  default:
    return 0;
  }
}

std::complex<double> loadElement(const void *data, cudaDataType type) {
  std::array<uint64_t, 2> bits{};
  std::memcpy(bits.data(), data, sizeOf(type));
  if (type == CUDA_R_8I)
    return static_cast<int8_t>(bits[0]);
  if (type == CUDA_R_32I)
    return static_cast<int32_t>(bits[0]);
  uint64_t imaginary = type == CUDA_C_32F ? bits[0] >> 32 : bits[1];
  return {decode(bits[0], formatOf(type)), decode(imaginary, formatOf(type))};
}

void Gemm::run(Access &access) const {
  // Doubles hold sums of products of 8-bit integers exactly.
  auto *function = accumulator == CUDA_C_32F   ? multiply<std::complex<float>>
                   : accumulator == CUDA_C_64F ? multiply<std::complex<double>>
                   : accumulator == CUDA_R_32F ? multiply<float>
                                               : multiply<double>;
  for (int64_t batch = 0; batch < batches; ++batch)
    function(*this, batch, access);

  auto &[reads, writes] = access.footprint;
  uint64_t written = totalSize(writes);
  normalize(reads);
  normalize(writes);
  if (firstCommon(reads, writes) || totalSize(writes) != written)
    throw ptx::Error("illegal overlap: a result overlaps an input or another "
                     "result of the batch");
}

} // namespace shoal::sim
