// How the factors of a tile get into workgroup memory, step by step. A convolution's windows are
// read in place, as the rows of the first factor.
#pragma once

#include "compiler/codegen/gpu/multiplier.h"

namespace ingot::gpu {

/// One factor of a sum, of which each step takes a panel.
struct Source {
  const TiledSum& c;
  size_t side;
  Columns columns;
  int64_t depth;
  Panel panel;
  /// See comesInVec4s.
  bool isPlain;
  /// Whether each eight lines hold the columns 0, 4, 1, 5, 2, 6, 3 and 7.
  bool isDealt = false;
};

/// All threads of the workgroup call each of these together.
class Stager {
 public:
  explicit Stager(TilePoints& points)
      : points_(points), body_(points.body), code_(body_.code), indexing_(body_.indexing) {}

  std::array<Source, 2> sourcesOf(const TiledSum& c, const Columns& columns, int64_t depth) const;

  /// Starts to fill `target` with the terms of a step.
  void bring(const Source& source, const Dim& step, const Staged& target);
  /// Ends a group of those.
  void commit();
  /// Lets all threads see all groups but the last `pending`, and what they have stored.
  void synchronize(int64_t pending = 0);

  /// The steps `first` to `first + count`, of which there is at least one.
  struct Steps {
    Dim first, count;
  };
  /// Adds those to `sums`. The factors of later steps are on their way while one is multiplied.
  /// `held` is the first factor, if it is in workgroup memory already, with all the terms.
  Values addSteps(Multiplier& multiplier, const std::array<Source, 2>& sources,
                  const Scratch& scratch, const Steps& steps, const Values& sums,
                  const std::optional<Staged>& held = {});
  /// The thread's `count` sums of all terms.
  Values sum(Multiplier& multiplier, const std::array<Source, 2>& sources, const Scratch& scratch,
             size_t count);

 private:
  /// A vec4 of a panel that this thread brings in. A small panel has none for some threads.
  struct Spot {
    Place line;
    Dim vec4;
  };
  /// The points of its elements, and their terms.
  struct Piece {
    std::vector<Point> points;
    Places terms;
  };

  void publish();
  int64_t passesOver(const Panel& panel) const;
  Spot spotOf(const Panel& panel, const Dim& pass);
  Piece pieceAt(const Source& source, const Dim& step, const Spot& spot);
  bool isCopied(const Source& source) const;
  std::optional<MemoryAccess::Vec4> wholeVec4(const Source& source, const Piece& piece);
  Values load(const Source& source, Piece piece);
  void store(const Staged& target, const Spot& spot, ArrayRef<Value> words);

  TilePoints& points_;
  BodyEmitter& body_;
  ShaderBuilder& code_;
  Indexing& indexing_;
};

/// The four words of a vec4 that starts with these elements.
Values pack(ArrayRef<Value> elements, ElementType type);

}  // namespace ingot::gpu
