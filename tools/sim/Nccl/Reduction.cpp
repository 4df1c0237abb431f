#include "Nccl/Reduction.h"

#include "Support/Float.h"

#include <array>
#include <cstring>
#include <numeric>
#include <random>

namespace shoal::sim {
namespace {

using Bytes = std::span<std::byte>;

/// Replaces each element of `a` with a function of it and that of `b`.
template <typename T, typename Function>
void update(Bytes a, Bytes b, Function function) {
  for (size_t i = 0; i < a.size(); i += sizeof(T)) {
    T x, y;
    std::memcpy(&x, &a[i], sizeof(T));
    std::memcpy(&y, &b[i], sizeof(T));
    x = static_cast<T>(function(x, y));
    std::memcpy(&a[i], &x, sizeof(T));
  }
}

/// Adds the input of the rank at `hop` to `total`.
template <typename T>
void combineIntegers(ncclRedOp_t op, int hop, int ranks, Bytes total,
                     Bytes input) {
  update<T>(total, input, [=](T a, T b) {
    auto x = static_cast<uint64_t>(+a), y = static_cast<uint64_t>(+b);
    T result = hop == 0        ? b
               : op == ncclMax ? std::max(a, b)
               : op == ncclMin ? std::min(a, b)
                               : static_cast<T>(op == ncclProd ? x * y : x + y);
    return op == ncclAvg && hop == ranks - 1 ? result / static_cast<T>(ranks)
                                             : +result;
  });
}

template <typename T, Format F>
void combineFloats(ncclRedOp_t op, int hop, int ranks, Bytes total,
                   Bytes input) {
  double share = decode(encode(1.0 / ranks, F), F);
  update<T>(total, input, [=](T a, T b) -> uint64_t {
    uint64_t own = op == ncclAvg ? encode(decode(b, F) * share, F) : b;
    if (hop == 0)
      return own;
    double x = decode(a, F), y = decode(own, F);
    return encode(op == ncclMax    ? maximumNumber(x, y)
                  : op == ncclMin  ? minimumNumber(x, y)
                  : op == ncclProd ? x * y
                                   : x + y,
                  F);
  });
}

/// In the order of `ncclDataType_t`.
constexpr std::array combiners = {combineIntegers<int8_t>,
                                  combineIntegers<uint8_t>,
                                  combineIntegers<int32_t>,
                                  combineIntegers<uint32_t>,
                                  combineIntegers<int64_t>,
                                  combineIntegers<uint64_t>,
                                  combineFloats<uint16_t, Format::F16>,
                                  combineFloats<uint32_t, Format::F32>,
                                  combineFloats<uint64_t, Format::F64>,
                                  combineFloats<uint16_t, Format::BF16>};

} // namespace

void reduce(const Call &call, int rank, int ranks, uint64_t salt,
            const ReadInput &readInput, std::byte *output) {
  std::vector<int> ring(ranks);
  std::iota(ring.begin(), ring.end(), 0);
  std::ranges::shuffle(ring, std::mt19937_64(salt + call.count));

  size_t size = call.bytes();
  size_t blockSize = (call.count + ranks - 1) / ranks * sizeOf(call.type);
  size_t base = call.kind == Kind::ReduceScatter ? rank * size : 0;
  std::vector<std::byte> buffer(blockSize);
  for (size_t begin = 0; begin < size; begin += blockSize) {
    Bytes total(output + begin, std::min(blockSize, size - begin));
    Bytes input(buffer.data(), total.size());
    size_t start = begin / blockSize + base / size;
    for (int hop = 0; hop < ranks; ++hop) {
      readInput(ring[(start + hop) % ranks], base + begin, input);
      combiners.at(call.type)(call.op, hop, ranks, total, input);
    }
  }
}

} // namespace shoal::sim
