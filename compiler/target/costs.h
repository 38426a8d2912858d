// The thresholds by which the optimizer and the planner choose between forms that are all right.
#pragma once

#include <cmath>
#include <cstdint>

namespace ingot {

struct Costs {
  /// Rows. Packing an operand anew in each call pays once this many read it.
  int64_t rowsToPack = 4;
  /// Rows, and terms of a sum. From here on even a contiguous operand is packed, since a tile's
  /// rows of it lie far apart, and fall into the same sets of a cache.
  double rowsToRepack = 32, termsToRepack = 256;
  /// Products of wide integers, in all and for each element of an operand. From here on it pays to
  /// test in each call whether the numbers are small.
  int64_t productsToTestRange = 128 << 10, usesToTestRange = 8;
  /// Bytes that a reduction goes down. With more, it takes a few of their rows at a time.
  double bytesToStream = 128 << 10;
  /// Tiles that the narrow rows of a reduction would fill. From here on they are taken as wide
  /// ones.
  double tilesToInterleave = 4;
  /// Bytes of one panel of packed weights. A longer sum is blocked along K. Zero for no limit.
  int64_t panelBytes = 0;
  /// Whether a gather along a row takes longer than storing an element and loading it again.
  bool gathersSlowly = false;
  /// Bytes. From here on a kernel writes over an operand that it is the last to read.
  double bytesToReuse = INFINITY;
  /// Winograd's method is used if it costs less than this share of the direct sum. Zero for never.
  double winogradShare = 0;

  /// Queries. With fewer, attention is two matrix-vector products around a softmax.
  int64_t queriesToFuse = 4;
  /// With so many queries for each text, it pays to gather its pages for fused attention.
  int64_t queriesToGather = 16;
  /// Keys. From here on it pays to search a mask for the keys that it hides.
  int64_t keysToSearchMask = 256;
  /// Features of a value, beyond which attention is not fused.
  double mostFusedFeatures = INFINITY;

  /// Threads that keep the device busy. A sort, a scan or a scatter with fewer independent lines
  /// shares each line among threads. Zero for never.
  double busyThreads = 0;
  /// Tasks that keep the device busy. A long sum with fewer is split among several. Zero for never.
  double busyTasks = 0;
  /// The fewest terms of a part of a sum: for a tile of several results, and for one row.
  double shortestPart = 256, shortestPartOfRow = 8192;
  /// Updates of a scatter. Fewer in a row take less time than sorting them.
  double updatesToSort = 512;
  /// Elements. A scan of up to this many is not worth three kernels.
  int64_t longestSerialScan = 128;

  /// The most tasks of a radix sort. Each has its own buffers, which serve all of its lines.
  int64_t sorters = 32;
  /// Elements. Many lines of up to this length go through a sorting network. Zero for never.
  int64_t longestNetwork = 0;

  /// For kernels that take a block of rows through several stages.
  struct Stages {
    /// Bytes of an intermediate tensor. A smaller one stays in the caches as it is. One of dynamic
    /// size may be far beyond its estimate.
    double leastBytes = 4 << 20, leastEstimatedBytes = 256 << 10;
    /// Blocks. With fewer, threads could not share them evenly.
    double fewestBlocks = 8;
    /// Bytes that every block reads. Up to this they stay in the cache.
    double sharedBytes = 128 << 10;
    /// Beyond that, reading them again for each block pays if the rows are this many times larger.
    double sharedRatio = 8;
    /// Rows of a block: the range for a height that divides their number, and otherwise a multiple
    /// of every tile's height.
    int64_t fewestRows = 40, mostRows = 64, usualRows = 48;
    /// Tiles of Winograd's method. With fewer, its steps are kernels of their own.
    double fewestTiles = 768;
    /// Rows. From the first on, a panel of narrow weights is unpacked once for up to the second.
    int64_t rowsToUnpack = 5, mostRowsToUnpack = 258;
  } stages;
};

}  // namespace ingot
