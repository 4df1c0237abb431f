/// \file
/// The arithmetic of reductions, on every instruction set.

#include "Runtime/Cpu/Fold.h"
#include "Rig.h"
#include "Runtime/Cpu/InstructionSet.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace shoal::runtime {
namespace {

/// One element from each source, or one source's elements, as bits.
using Words = std::vector<uint64_t>;

struct Type {
  ShoalScalar scalar;
  int bytes;
  /// The stored bits of a float's significand; 0 for an integer.
  int fraction = 0;

  int exponent() const { return 8 * bytes - 1 - fraction; }
  int bias() const { return (1 << (exponent() - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (8 * bytes - 1); }
  uint64_t mask() const { return sign() | (sign() - 1); }
  uint64_t infinity() const { return (sign() - 1) >> fraction << fraction; }
  uint64_t one() const { return uint64_t(bias()) << fraction; }
};

constexpr Type types[] = {
    {ShoalI8, 1},      {ShoalI16, 2},     {ShoalI32, 4},     {ShoalI64, 8},
    {ShoalF16, 2, 10}, {ShoalBF16, 2, 7}, {ShoalF32, 4, 23}, {ShoalF64, 8, 52}};

double decode(Type type, uint64_t bits) {
  uint64_t magnitude = bits & ~type.sign(), unit = uint64_t{1} << type.fraction;
  int field = magnitude / unit;
  double value = std::ldexp(magnitude % unit + (field ? unit : 0),
                            std::max(field, 1) - type.bias() - type.fraction);
  if (magnitude >= type.infinity())
    value = magnitude == type.infinity() ? INFINITY : NAN;
  return bits & type.sign() ? -value : value;
}

/// Returns the nearest value of the type, with ties to even.
double roundTo(Type type, double value) {
  if (value == 0 || !std::isfinite(value))
    return value;
  int unit = std::max(std::ilogb(value), 1 - type.bias()) - type.fraction;
  value = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(value) > decode(type, type.infinity() - 1) ? value * INFINITY
                                                             : value;
}

/// Rounding a double's result to f32 gives what f32 arithmetic would.
double foldFloats(Type type, ShoalKind kind, const Words &words) {
  Type wide = type.bytes == 8 ? type : types[ShoalF32];
  auto below = [](double a, double b) {
    return a < b || (a == b && std::signbit(a) > std::signbit(b));
  };
  double total = 0;
  for (size_t rank = 0; rank < words.size(); ++rank) {
    double x = decode(type, words[rank]);
    if (kind == ShoalSquareSum)
      x = roundTo(wide, x * x);
    bool hasNan = std::isnan(total) || std::isnan(x);
    if (rank == 0)
      total = x;
    else if (kind == ShoalProd)
      total = roundTo(wide, total * x);
    else if (kind == ShoalMax || kind == ShoalMin)
      total = hasNan                                  ? std::fmax(total, x)
              : below(total, x) == (kind == ShoalMax) ? x
                                                      : total;
    else if (kind == ShoalMaximum || kind == ShoalMinimum)
      total = hasNan                                      ? NAN
              : below(total, x) == (kind == ShoalMaximum) ? x
                                                          : total;
    else
      total = roundTo(wide, total + x);
  }
  if (kind == ShoalAvg)
    total = roundTo(wide, total / words.size());
  return roundTo(type, total);
}

uint64_t foldIntegers(Type type, ShoalKind kind, const Words &words) {
  auto toSigned = [&](uint64_t x) {
    return int64_t(x & type.sign() ? x | ~type.mask() : x & type.mask());
  };
  auto fold = [&](uint64_t first, auto combine) {
    return std::accumulate(words.begin(), words.end(), first, combine);
  };
  switch (kind) {
  case ShoalSum:
    return fold(0, std::plus());
  case ShoalProd:
    return fold(1, std::multiplies());
  case ShoalAvg:
    return toSigned(fold(0, std::plus())) / std::ssize(words);
  case ShoalSquareSum:
    return fold(0, [](uint64_t sum, uint64_t x) { return sum + x * x; });
  case ShoalAnd:
    return fold(-1, std::bit_and());
  case ShoalOr:
    return fold(0, std::bit_or());
  case ShoalMax:
    return std::ranges::max(words, {}, toSigned);
  case ShoalMin:
    return std::ranges::min(words, {}, toSigned);
  default:
    return kind == ShoalUMax ? std::ranges::max(words)
                             : std::ranges::min(words);
  }
}

bool isFoldOf(uint64_t result, Type type, ShoalKind kind, const Words &words) {
  if (type.fraction == 0)
    return result == (foldIntegers(type, kind, words) & type.mask());
  double expected = foldFloats(type, kind, words), found = decode(type, result);
  return std::isnan(expected) ? std::isnan(found)
                              : std::bit_cast<uint64_t>(expected) ==
                                    std::bit_cast<uint64_t>(found);
}

/// Returns elements of one sort: edge cases, near 1 and -1, or any bits.
Words draw(Type type, int64_t k, std::mt19937_64 &random) {
  const uint64_t edges[] = {0, 1, type.infinity(), type.infinity() - 1,
                            type.sign() - 1};
  uint64_t sort = random() % 3;
  Words words(k);
  for (uint64_t &word : words) {
    word = random() & type.mask();
    if (sort == 0)
      word = (word & type.sign()) | edges[random() % std::size(edges)];
    else if (sort == 1 && type.fraction > 0)
      word = (word & type.sign()) |
             (type.one() - word % (uint64_t{2} << type.fraction));
  }
  return words;
}

struct Level {
  const char *name;
  InstructionSet set;
  FoldKernel (*findKernel)(int64_t scalar, int64_t kind);
};

class FoldTest : public testing::TestWithParam<Level> {
protected:
  void SetUp() override {
    if (GetParam().set > hostInstructionSet())
      GTEST_SKIP() << "this processor lacks " << GetParam().name;
  }

  /// Folds `k` sources into two targets, one of them misaligned.
  void check(Type type, ShoalKind kind, int64_t k, bool streaming) {
    // Enough for whole tiles, single vectors and a tail.
    int64_t count = 256 / type.bytes + 48 / type.bytes + 1;
    int64_t bytes = count * type.bytes;
    std::vector<Words> elements;
    std::vector<std::byte> sent(k * bytes);
    std::vector<Post> sources(k), targets(2);
    for (int64_t i = 0; i < count; ++i) {
      elements.push_back(draw(type, k, random));
      for (int64_t rank = 0; rank < k; ++rank) {
        sources[rank].send = &sent[rank * bytes];
        std::memcpy(&sent[rank * bytes + i * type.bytes], &elements[i][rank],
                    type.bytes);
      }
    }
    Buffer received(4096);
    targets[0].recv = received.data();
    targets[1].recv = received.data() + 2048 + type.bytes;

    GetParam().findKernel(type.scalar, kind)(
        {sources.data(), k, targets.data(), 2, streaming}, 0, 0, bytes);
    for (const Post &target : targets)
      for (int64_t i = 0; i < count; ++i) {
        uint64_t result = 0;
        std::memcpy(&result, target.recv + i * type.bytes, type.bytes);
        ASSERT_TRUE(isFoldOf(result, type, kind, elements[i]))
            << "type " << type.scalar << ", kind " << kind << ": " << result
            << " from " << testing::PrintToString(elements[i]);
      }
  }

  void checkEveryKind(int64_t k, bool streaming = false) {
    for (Type type : types) {
      for (ShoalKind kind :
           {ShoalSum, ShoalProd, ShoalMax, ShoalMin, ShoalAvg, ShoalSquareSum})
        check(type, kind, k, streaming);
      for (ShoalKind kind :
           type.fraction ? std::vector{ShoalMaximum, ShoalMinimum}
                         : std::vector{ShoalUMax, ShoalUMin, ShoalAnd, ShoalOr})
        check(type, kind, k, streaming);
    }
  }

  std::mt19937_64 random{1}; // NOLINT(bugprone-random-generator-seed)
};

TEST_P(FoldTest, IsTheLeftFoldInRankOrder) {
  for (int64_t k : {1, 2, 2, 3, 3, 7})
    checkEveryKind(k);
}

TEST_P(FoldTest, StreamingGivesTheSameResults) { checkEveryKind(2, true); }

TEST_P(FoldTest, AveragesOverMoreMembersThanTheTypeCanCount) {
  for (Type type : types)
    check(type, ShoalAvg, 257, false);
}

INSTANTIATE_TEST_SUITE_P(
    , FoldTest,
    testing::Values(
        Level{"baseline", InstructionSet::Baseline, findBaselineFoldKernel},
        Level{"avx2", InstructionSet::Avx2, findAvx2FoldKernel},
        Level{"avx512", InstructionSet::Avx512, findAvx512FoldKernel}),
    [](const auto &info) { return info.param.name; });

TEST(Reduction, FollowsRanksRatherThanReplicaIds) {
  Manifest manifest = Rig::manifestOf(3);
  manifest.communicators = {{{2, 0, 1}}};
  Rig(manifest).run([](const Step &step) {
    // The 1 survives only if it comes last.
    float value = std::array{1e10f, 1.0f, -1e10f}[step.id];
    ShoalCall call = callOf(ShoalAllReduce);
    call.scalar = ShoalF32;
    step.call(call, &value, &value);
    EXPECT_EQ(value, 1.0f);
  });
}

} // namespace
} // namespace shoal::runtime
