/// \file
/// B is cut into blocks that stay in the L2 cache, and a block into panels a
/// few vectors wide. A is cut into strips of a few rows. A kernel multiplies a
/// strip by a panel, with its tile of C in registers.
///
/// A training step multiplies few rows by weights that are far from the core,
/// so copying them into a tidy layout first would cost as much as the product.
/// Operands are therefore read where they lie unless a copy pays, and kernels
/// fetch the next ones while they compute.

#include "Cpu/Matmul.h"

#include "Cpu/MatmulKernels.h"
#include "shoal/Runtime/CpuFeatures.h"
#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <type_traits>

namespace shoal::runtime {
namespace matmul {

/// The terms of a sum are added in runs of this many, and then the runs' sums.
/// That loses less than one long run would. Blocks hold whole runs.
constexpr int64_t runDepth = 128;
constexpr int64_t maxBlockDepth = 8 * runDepth;
constexpr int64_t blockBytes = 256 << 10;
/// Up to this many rows, reading B takes about as long as multiplying by it.
constexpr int64_t fewRows = 64;

/// Room for the copies of a strip, a block and a tile.
struct alignas(lineBytes) Scratch {
  std::byte a[maxTileRows * maxBlockDepth * sizeof(double)];
  std::byte b[blockBytes];
  std::byte c[maxTileRows * maxTileVectors * lineBytes];
};

namespace {

int64_t ceilDiv(int64_t x, int64_t y) { return (x + y - 1) / y; }

template <typename T>
View<T> viewOf(T *data, const ShoalStrides &strides, int64_t batch) {
  return {data + batch * strides.batch, strides.row, strides.column};
}

/// Makes one tall product of a batch that shares B, if the strides allow.
ShoalMatmul stacked(ShoalMatmul p) {
  if (p.m == 1) {
    p.a.row = p.a.batch;
    p.c.row = p.c.batch;
  }
  if (p.b.batch == 0 && p.a.batch == p.m * p.a.row &&
      p.c.batch == p.m * p.c.row) {
    p.m *= p.batch;
    p.batch = 1;
  }
  return p;
}

/// The same product with each matrix transposed, and so A and B exchanged.
ShoalMatmul mirrored(ShoalMatmul p) {
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  for (ShoalStrides *strides : {&p.a, &p.b, &p.c})
    std::swap(strides->row, strides->column);
  return p;
}

/// A rough count of cycles, to choose between a product and its mirror image.
double estimateCycles(const ShoalMatmul &p, int64_t lanes) {
  auto copyCycles = [](const ShoalStrides &strides) {
    return strides.column == 1 ? 0 : strides.row == 1 ? 0.25 : 1;
  };
  double m = p.m, n = p.n, k = p.k;
  return m * k * ceilDiv(p.n, lanes) / 2 + m * k * copyCycles(p.a) / 2 +
         k * n * copyCycles(p.b) + m * n * copyCycles(p.c);
}

/// Whether neighbours `stride` apart compete for a few sets of the L1 cache.
template <typename T>
bool collides(int64_t stride) {
  return stride != 0 && stride * sizeof(T) % 2048 == 0;
}

/// Multiplies the matrices of one batch. They hold `In`, and C holds `T`.
template <typename In, typename T>
class Product {
public:
  Product(const ShoalMatmul &p, InstructionSet set, Scratch &scratch)
      : p(p), kernels(tileKernels<T>(set)), pack(copyKernel<In, T>(set)),
        copy(copyKernel<T, T>(set)), scratch(scratch) {
    int64_t vectors = std::min(kernels.vectors, ceilDiv(p.n, kernels.lanes));
    panelWidth = vectors * kernels.lanes;
    strips = ceilDiv(p.m, kernels.rows[vectors - 1]);
    shortStripRows = p.m / strips;
    tallStrips = p.m % strips;

    // With few rows, this block and the next share the cache, and memory is
    // fastest read in long rows. Otherwise, depth saves passes over C.
    int64_t bytes = blockBytes;
    int64_t depth = 2 * runDepth;
    if (p.m <= fewRows) {
      bytes /= 2;
      depth = runDepth;
    } else if (p.n <= panelWidth) {
      depth = maxBlockDepth;
    }
    blockDepth = std::min(depth, p.k);
    blockWidth = bytes / (blockDepth * panelWidth * sizeof(T)) * panelWidth;

    bool narrowPanels = panelWidth * sizeof(T) <= lineBytes;
    bool worthPackingB =
        p.m > fewRows ? std::abs(p.b.row) > 2 * panelWidth
                      : strips > 1 && narrowPanels && collides<T>(p.b.row);
    packsB = widens || p.b.column != 1 || worthPackingB;
    packsA = widens || (collides<T>(p.a.column) && narrowPanels &&
                        p.n >= 16 * panelWidth);
  }

  void run(View<const In> a, View<const In> b, View<T> c) {
    for (int64_t k = 0; k < p.k; k += blockDepth) {
      for (int64_t j = 0; j < p.n; j += blockWidth) {
        if (p.m <= fewRows)
          ahead = j + blockWidth < p.n ? blockAhead(b, k, j + blockWidth)
                                       : blockAhead(b, k + blockDepth, 0);
        Block block{b.from(k, j), std::min(blockDepth, p.k - k),
                    std::min(blockWidth, p.n - j), p.accumulate || k > 0};
        packPanels(block);
        multiplyBlock(a.from(0, k), block, c.from(0, j));
      }
    }
  }

private:
  static constexpr bool widens = !std::is_same_v<In, T>;

  struct Block {
    View<const In> b;
    int64_t depth;
    int64_t width;
    bool accumulate;
  };

  Lookahead blockAhead(View<const In> b, int64_t k, int64_t j) const {
    if (k >= p.k)
      return {};
    return {b.from(k, j), std::min(blockDepth, p.k - k),
            std::min(blockWidth, p.n - j)};
  }

  bool isRagged(int64_t width) const { return width & (kernels.lanes - 1); }

  /// Where the panel that starts at column `j` is copied to.
  View<T> packedPanel(const Block &block, int64_t j) const {
    return {reinterpret_cast<T *>(scratch.b) + j * block.depth, panelWidth, 1};
  }

  /// A ragged panel is always copied, and padded: kernels read whole vectors.
  void packPanels(const Block &block) {
    for (int64_t j = 0; j < block.width; j += panelWidth) {
      int64_t width = std::min(panelWidth, block.width - j);
      if (isRagged(width))
        std::fill_n(packedPanel(block, j).data, block.depth * panelWidth, 0);
      if (packsB || isRagged(width))
        pack(block.b.from(0, j), packedPanel(block, j), block.depth, width);
    }
  }

  View<const T> panel(const Block &block, int64_t j, int64_t width) const {
    if constexpr (!widens)
      if (!packsB && !isRagged(width))
        return block.b.from(0, j);
    return packedPanel(block, j);
  }

  View<const T> strip(View<const In> a, int64_t rows, int64_t depth) {
    if constexpr (!widens)
      if (!packsA)
        return a;
    T *data = reinterpret_cast<T *>(scratch.a);
    View<T> to =
        a.column == 1 ? View<T>{data, depth, 1} : View<T>{data, 1, rows};
    pack(a, to, rows, depth);
    return to;
  }

  void multiplyBlock(View<const In> a, const Block &block, View<T> c) {
    for (int64_t s = 0, i = 0; s < strips; ++s) {
      int64_t rows = shortStripRows + (s < tallStrips);
      int64_t next = i + rows;
      // With many rows, the larger of A and C is what streams through.
      if (p.m > fewRows && next < p.m) {
        int64_t nextRows = std::min(rows, p.m - next);
        ahead = block.depth >= block.width
                    ? Lookahead(a.from(next, 0), nextRows, block.depth)
                    : Lookahead(c.from(next, 0), nextRows, block.width);
      }
      View<const T> left = strip(a.from(i, 0), rows, block.depth);
      for (int64_t j = 0; j < block.width; j += panelWidth) {
        int64_t width = std::min(panelWidth, block.width - j);
        multiplyTile({left, panel(block, j, width), c.from(i, j), block.depth,
                      block.accumulate},
                     rows, width);
      }
      i = next;
    }
  }

  /// Takes a tile of any depth, whose C has any layout.
  void multiplyTile(Tile<T> tile, int64_t rows, int64_t width) {
    View<T> c = tile.c;
    bool staged = c.column != 1 || isRagged(width);
    if (staged) {
      tile.c = {reinterpret_cast<T *>(scratch.c), panelWidth, 1};
      if (tile.accumulate)
        copy(c, tile.c, rows, width);
    }
    auto kernel = kernels.find(rows, width);
    for (int64_t k = 0; k < tile.depth; k += runDepth)
      kernel({tile.a.from(0, k), tile.b.from(k, 0), tile.c,
              std::min(runDepth, tile.depth - k), tile.accumulate || k > 0},
             ahead);
    if (staged)
      copy(tile.c, c, rows, width);
  }

  const ShoalMatmul &p;
  const TileKernels<T> &kernels;
  CopyKernel<In, T> pack;
  CopyKernel<T, T> copy;
  Scratch &scratch;

  /// Strips differ by at most a row, because a very short one would be slow.
  int64_t strips, shortStripRows, tallStrips;
  int64_t panelWidth, blockDepth, blockWidth;
  bool packsA, packsB;
  Lookahead ahead;
};

template <typename In, typename T>
void multiply(ShoalMatmul p, const void *a, const void *b, void *c,
              InstructionSet set, Scratch &scratch) {
  if (p.batch == 0 || p.m == 0 || p.n == 0 || (p.k == 0 && p.accumulate))
    return;
  if (p.k == 0) {
    const T zero = 0;
    for (int64_t i = 0; i < p.batch; ++i)
      copyKernel<T, T>(set)({&zero, 0, 0}, viewOf(static_cast<T *>(c), p.c, i),
                            p.m, p.n);
    return;
  }

  p = stacked(p);
  int64_t lanes = tileKernels<T>(set).lanes;
  if (estimateCycles(mirrored(p), lanes) < estimateCycles(p, lanes)) {
    p = mirrored(p);
    std::swap(a, b);
  }
  Product<In, T> product(p, set, scratch);
  for (int64_t i = 0; i < p.batch; ++i)
    product.run(viewOf(static_cast<const In *>(a), p.a, i),
                viewOf(static_cast<const In *>(b), p.b, i),
                viewOf(static_cast<T *>(c), p.c, i));
}

} // namespace
} // namespace matmul

InstructionSet hostInstructionSet() {
  if (!hasCpuFeature("avx2") || !hasCpuFeature("fma") || !hasCpuFeature("f16c"))
    return InstructionSet::Baseline;
  return hasCpuFeature("avx512f") && hasCpuFeature("avx512vl")
             ? InstructionSet::Avx512
             : InstructionSet::Avx2;
}

Matmul::Matmul(InstructionSet set)
    : set(set), scratch(std::make_unique_for_overwrite<matmul::Scratch>()) {}

Matmul::~Matmul() = default;

void Matmul::operator()(const ShoalMatmul &product, const void *a,
                        const void *b, void *c) {
  using namespace matmul;
  switch (product.scalar) {
  case ShoalF16:
    return multiply<_Float16, float>(product, a, b, c, set, *scratch);
  case ShoalBF16:
    return multiply<BFloat16, float>(product, a, b, c, set, *scratch);
  case ShoalF32:
    return multiply<float, float>(product, a, b, c, set, *scratch);
  case ShoalF64:
    return multiply<double, double>(product, a, b, c, set, *scratch);
  default:
    fail("expected a matmul of f16, bf16, f32 or f64, but found scalar type ",
         product.scalar);
  }
}

} // namespace shoal::runtime
