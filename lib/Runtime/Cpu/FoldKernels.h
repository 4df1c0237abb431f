/// \file
/// The fold kernels, for the instruction set of the file that includes this.
/// Everything here has internal linkage and calls no inline library function,
/// so the linker cannot give one instruction set's code to another's caller.

#ifndef SHOAL_RUNTIME_CPU_FOLDKERNELS_H
#define SHOAL_RUNTIME_CPU_FOLDKERNELS_H

#include "Runtime/Cpu/Fold.h"

#include <cstring>
#include <immintrin.h>
#include <type_traits>

namespace shoal::runtime {
namespace {

#if defined(__AVX512F__)
constexpr int registerBytes = 64;
#elif defined(__AVX2__)
constexpr int registerBytes = 32;
#else
constexpr int registerBytes = 16;
#endif

template <typename T, int Lanes>
using Vector [[gnu::vector_size(sizeof(T) * Lanes)]] = T;

/// The upper half of a float, as bits.
struct BFloat16 {
  uint16_t bits;
};

/// How `Lanes` elements of type `T` are stored, and how they are computed on.
template <typename T, int Lanes>
struct Format {
  using Scalar = std::conditional_t<std::is_same_v<T, _Float16>, float, T>;
  using Stored = Vector<T, Lanes>;
  using Wide = Vector<Scalar, Lanes>;

  static Wide widen(Stored x) { return __builtin_convertvector(x, Wide); }
  static Stored narrow(Wide x) { return __builtin_convertvector(x, Stored); }
};

template <int Lanes>
struct Format<BFloat16, Lanes> {
  using Scalar = float;
  using Stored = Vector<uint16_t, Lanes>;
  using Wide = Vector<float, Lanes>;
  using Bits = Vector<uint32_t, Lanes>;

  static Wide widen(Stored x) {
    return Wide(__builtin_convertvector(x, Bits) << 16);
  }
  /// Rounds to nearest, ties to even. A NaN here has an empty lower half, as
  /// it came from a bf16 or is the default one, so no carry can spoil it.
  static Stored narrow(Wide x) {
    auto bits = Bits(x);
    return __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16,
                                   Stored);
  }
};

/// The arithmetic of one kind, on vectors of `Lanes` elements.
template <typename T, ShoalKind Kind, int Lanes>
struct Arithmetic : Format<T, Lanes> {
  using typename Format<T, Lanes>::Scalar;
  using typename Format<T, Lanes>::Stored;
  using typename Format<T, Lanes>::Wide;

  static Wide load(const std::byte *address) {
    Stored stored;
    std::memcpy(&stored, address, sizeof stored);
    Wide x = Arithmetic::widen(stored);
    return Kind == ShoalSquareSum ? x * x : x;
  }

  static Wide combine(Wide a, Wide b) {
    if constexpr (Kind == ShoalSum || Kind == ShoalAvg ||
                  Kind == ShoalSquareSum)
      return a + b;
    else if constexpr (Kind == ShoalProd)
      return a * b;
    else if constexpr (Kind == ShoalAnd)
      return a & b;
    else if constexpr (Kind == ShoalOr)
      return a | b;
    else
      return choose(a, b);
  }

  static Stored finish(Wide total, int64_t k) {
    if constexpr (Kind == ShoalAvg)
      total = divide(total, k);
    return Arithmetic::narrow(total);
  }

  static Wide choose(Wide a, Wide b) {
    constexpr bool greater = Kind == ShoalMax || Kind == ShoalMaximum;
    auto better = greater ? b > a : b < a;
    if constexpr (std::is_integral_v<Scalar>) {
      return better ? b : a;
    } else {
      // Equal numbers differ at most in the sign of a zero.
      using Bits = decltype(better);
      auto tie = Wide(greater ? Bits(a) & Bits(b) : Bits(a) | Bits(b));
      Wide suspect = Kind == ShoalMax || Kind == ShoalMin ? a : b;
      auto isNan = suspect != suspect; // NOLINT(misc-redundant-expression)
      return a == b ? tie : (better | isNan) ? b : a;
    }
  }

  static Wide divide(Wide sum, int64_t k) {
    if constexpr (std::is_integral_v<Scalar>) {
      // Doubles divide in vectors, and truncate to the exact quotient for
      // integers of up to 32 bits. `k` need not fit in the element type.
      using Exact = std::conditional_t<sizeof(T) == 8, int64_t, double>;
      using Signed = Vector<std::make_signed_t<T>, Lanes>;
      auto exact = __builtin_convertvector(Signed(sum), Vector<Exact, Lanes>);
      return Wide(__builtin_convertvector(exact / Exact(k), Signed));
    } else {
      return sum / Scalar(k);
    }
  }
};

/// Writes a vector to an address that is aligned to its size, past the caches.
template <typename Stored>
void stream(std::byte *address, Stored value) {
  if constexpr (sizeof value == 64)
    _mm512_stream_si512(reinterpret_cast<__m512i *>(address), __m512i(value));
  else if constexpr (sizeof value == 32)
    _mm256_stream_si256(reinterpret_cast<__m256i *>(address), __m256i(value));
  else if constexpr (sizeof value == 16)
    _mm_stream_si128(reinterpret_cast<__m128i *>(address), __m128i(value));
  else
    std::memcpy(address, &value, sizeof value);
}

/// Writes adjacent vectors `at` bytes into every target.
template <typename Stored, typename... Rest>
void store(Fold fold, int64_t at, Stored first, Rest... rest) {
  constexpr int64_t step = sizeof first;
  for (int64_t rank = 0; rank < fold.targetCount; ++rank) {
    std::byte *target = fold.targets[rank].recv + at;
    if (sizeof...(rest) > 0 && fold.streaming &&
        reinterpret_cast<uintptr_t>(target) % step == 0) {
      stream(target, first);
      (stream(target += step, rest), ...);
    } else {
      std::memcpy(target, &first, step);
      (std::memcpy(target += step, &rest, step), ...);
    }
  }
}

/// Folds whole tiles, which have a vector for each of `I` and stay in registers
/// from the first source to the last target. Returns `done` plus the bytes that
/// they covered.
template <typename T, ShoalKind Kind, int Lanes, int... I>
int64_t foldTiles(Fold fold, int64_t from, int64_t to, int64_t done,
                  int64_t bytes) {
  using Math = Arithmetic<T, Kind, Lanes>;
  constexpr int64_t step = sizeof(typename Math::Stored);
  constexpr int64_t tileBytes = step * sizeof...(I);
  for (; done + tileBytes <= bytes; done += tileBytes) {
    const std::byte *source = fold.sources[0].send + from + done;
    typename Math::Wide tile[] = {Math::load(source + I * step)...};
    for (int64_t rank = 1; rank < fold.sourceCount; ++rank) {
      source = fold.sources[rank].send + from + done;
      ((tile[I] = Math::combine(tile[I], Math::load(source + I * step))), ...);
    }
    store(fold, to + done, Math::finish(tile[I], fold.sourceCount)...);
  }
  return done;
}

template <typename T, ShoalKind Kind>
void foldKernel(const Fold &fold, int64_t from, int64_t to, int64_t bytes) {
  constexpr int laneBytes = sizeof(typename Format<T, 1>::Scalar);
  int64_t done = foldTiles<T, Kind, registerBytes / laneBytes, 0, 1, 2, 3>(
      fold, from, to, 0, bytes);
  done = foldTiles<T, Kind, 16 / laneBytes, 0>(fold, from, to, done, bytes);
  foldTiles<T, Kind, 1, 0>(fold, from, to, done, bytes);
}

/// Returns the kernel for `kind`, if that is one of `Kinds`.
template <typename T, ShoalKind... Kinds>
FoldKernel findAmong(int64_t kind) {
  FoldKernel found = nullptr;
  ((found = kind == Kinds ? foldKernel<T, Kinds> : found), ...);
  return found;
}

/// `T` is unsigned, so that sums and products wrap.
template <typename T>
FoldKernel findIntegerKernel(int64_t kind) {
  if (kind == ShoalMax || kind == ShoalMin)
    return findAmong<std::make_signed_t<T>, ShoalMax, ShoalMin>(kind);
  if (kind == ShoalUMax || kind == ShoalUMin)
    return kind == ShoalUMax ? foldKernel<T, ShoalMax>
                             : foldKernel<T, ShoalMin>;
  return findAmong<T, ShoalSum, ShoalProd, ShoalAvg, ShoalSquareSum, ShoalAnd,
                   ShoalOr>(kind);
}

template <typename T>
FoldKernel findFloatKernel(int64_t kind) {
  return findAmong<T, ShoalSum, ShoalProd, ShoalAvg, ShoalSquareSum, ShoalMax,
                   ShoalMin, ShoalMaximum, ShoalMinimum>(kind);
}

inline FoldKernel findKernel(int64_t scalar, int64_t kind) {
  switch (scalar) {
  case ShoalI8:
    return findIntegerKernel<uint8_t>(kind);
  case ShoalI16:
    return findIntegerKernel<uint16_t>(kind);
  case ShoalI32:
    return findIntegerKernel<uint32_t>(kind);
  case ShoalI64:
    return findIntegerKernel<uint64_t>(kind);
  case ShoalF16:
    return findFloatKernel<_Float16>(kind);
  case ShoalBF16:
    return findFloatKernel<BFloat16>(kind);
  case ShoalF32:
    return findFloatKernel<float>(kind);
  default:
    return findFloatKernel<double>(kind);
  }
}

} // namespace
} // namespace shoal::runtime

#endif // SHOAL_RUNTIME_CPU_FOLDKERNELS_H
