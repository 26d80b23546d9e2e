// A float32 matrix product.
//
//   tile   6 x 64 numbers of the result, which are summed in vector registers
//   panel  64 columns of the right operand, copied so that a tile reads them in order
//   block  as many rows of the left operand as stay in the L2 cache while every panel passes by
//
// The inner dimension is cut too, so that panels and blocks have a fixed size at most. Nothing is generated
// or cached for a shape, so a shape's first product is as fast as its later ones.

#include "kernels/gemm.hpp"

#include <algorithm>
#include <memory>

#include "kernels/processor.hpp"
#include "kernels/tiles.hpp"

namespace td {
namespace {

constexpr int64_t kFewRows = 48;

struct alignas(64) Scratch {
  float panel[kMostDepth * (kPanelColumns + kLine)];
  float block[kMostDepth * kMostBlockRows];
};

// The size, in whole units, of the fewest equal parts that are within a limit.
int64_t evenPart(int64_t count, int64_t limit, int64_t unit) {
  return roundUp(divideUp(count, divideUp(count, limit)), unit);
}

// The product that gives a rectangle of the result, clipped at its edges.
Gemm window(Gemm product, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  product.m = std::min(rows, product.m - row);
  product.n = std::min(columns, product.n - column);
  product.left = product.left.from(row, 0);
  product.right = product.right.from(0, column);
  product.out += row * product.outStride + column;
  if (product.beta != 0) product.addend += row * product.addendStride + column;
  return product;
}

// Fetches the next panel's numbers into the cache, a share before each tile, so that copying them does not
// wait.
class Prefetcher {
 public:
  Prefetcher(Matrix right, int64_t depth, int64_t columns, int64_t shares) : next_(right.data) {
    const bool byRows = right.columnStride == 1;
    stride_ = byRows ? right.rowStride : right.columnStride;
    length_ = byRows ? columns : depth;
    runs_ = byRows ? depth : columns;
    share_ = divideUp(runs_, shares);
  }

  void fetchSome() {
    for (int64_t run = 0; run < share_ && runs_ > 0; ++run, --runs_, next_ += stride_) {
      for (int64_t at = 0; at < length_; at += kLine) __builtin_prefetch(next_ + at, 0, 2);
    }
  }

 private:
  const float* next_;
  int64_t stride_, length_, runs_, share_;  // a run is `length_` adjacent numbers
};

// A product within the limits of `tiles`. The next block has the `nextDepth` steps after them.
void multiplyBlock(const Gemm& block, int64_t nextDepth, const Tiles& tiles, Scratch& scratch) {
  const bool copiesLeft = block.left.rowStride == 1 && block.n > kPanelColumns && block.k > 16;
  if (copiesLeft) tiles.copyBlock(block.left, block.m, block.k, scratch.block);

  Gemm tile = block;
  for (int64_t column = 0; column < block.n; column += kPanelColumns) {
    tile.n = std::min(kPanelColumns, block.n - column);
    tile.right = block.right.from(0, column);
    const bool readsInPlace = tile.right.columnStride == 1 && tile.n % kLine == 0 && block.m <= kTileRows;
    if (!readsInPlace) tile.right = tiles.copyPanel(tile.right, block.k, tile.n, scratch.panel);

    const int64_t next = column + kPanelColumns;
    const int64_t shares = divideUp(block.m, kTileRows);
    Prefetcher upcoming =
        next < block.n
            ? Prefetcher(block.right.from(0, next), block.k, std::min(kPanelColumns, block.n - next), shares)
            : Prefetcher(block.right.from(block.k, 0), nextDepth, std::min(kPanelColumns, block.n), shares);

    for (int64_t row = 0; row < block.m; row += kTileRows) {
      upcoming.fetchSome();
      tile.m = std::min(kTileRows, block.m - row);
      tile.left = copiesLeft ? Matrix{scratch.block + row * block.k, 1, kTileRows} : block.left.from(row, 0);
      tile.out = block.out + row * block.outStride + column;
      if (block.beta != 0) tile.addend = block.addend + row * block.addendStride + column;
      tiles.multiply(tile);
    }
  }
}

}  // namespace

void gemm(const Gemm& product) {
  const Tiles& tiles = *measuredProcessor()->tiles;
  thread_local const auto scratch = std::unique_ptr<Scratch>(new Scratch);
  const int64_t rows = evenPart(product.m, tiles.blockRows, kTileRows);
  int64_t columns = product.n;
  int64_t depth = evenPart(product.k, tiles.depth, kLine);
  // With few rows, the time goes into fetching the right operand, so that is walked in the order it is
  // stored.
  if (product.m <= kFewRows && product.right.columnStride != 1) {
    columns = kPanelColumns;
  } else if (product.m <= kFewRows && product.n > 4 * kPanelColumns &&
             product.n * product.k > tiles.cachedNumbers) {
    depth = 2 * kLine;
  }

  for (int64_t row = 0; row < product.m; row += rows) {
    for (int64_t column = 0; column < product.n; column += columns) {
      Gemm block = window(product, row, rows, column, columns);
      for (int64_t step = 0; step < product.k; step += depth) {
        block.k = std::min(depth, product.k - step);
        block.left = product.left.from(row, step);
        block.right = product.right.from(step, column);
        multiplyBlock(block, std::min(depth, product.k - step - block.k), tiles, *scratch);
        block.beta = 1;
        block.addend = block.out;
        block.addendStride = block.outStride;
      }
    }
  }
}

// Cuts the longer side, so that the operand which every thread reads whole is the smaller one.
void gemmPart(const Gemm& product, int64_t part, int64_t parts) {
  const int64_t rows = divideUp(product.m, parts);
  const int64_t columns = roundUp(divideUp(product.n, parts), kLine);
  if (product.m > product.n || product.n <= kLine) {
    if (part * rows < product.m) gemm(window(product, part * rows, rows, 0, product.n));
  } else if (part * columns < product.n) {
    gemm(window(product, 0, product.m, part * columns, columns));
  }
}

}  // namespace td
