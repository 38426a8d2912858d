// Lets a call be interrupted in the middle of one long task. The runtime polls between tasks, so a
// kernel polls only for loops that may run for long: it counts their trips, and calls
// format::kPollImport once for a large number of them.
#pragma once

#include "compiler/codegen/cpu/indexing.h"
#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

class Poller {
 public:
  Poller(llvm::IRBuilder<>& ir, Indexing& indexing, const codegen::Kernel& kernel,
         const Schedule& schedule);

  /// Before a loop of `trips` trips.
  void enterLoop(const codegen::Statement& loop, const Dim& trips);
  /// At the start of each trip of the loop whose body this is.
  void enterBody(const codegen::Block& body);

 private:
  void chooseLoops(const codegen::Block& block, double outerTrips);
  void count(llvm::Value* trips);

  llvm::IRBuilder<>& ir_;
  Indexing& indexing_;
  const Schedule& schedule_;
  /// Loops that are no longer than a tensor is large. All their trips are counted at their start.
  llvm::SmallPtrSet<const codegen::Statement*, 4> countedAtOnce_;
  /// The bodies of loops that nothing bounds.
  llvm::SmallPtrSet<const codegen::Block*, 4> countedByTrip_;
  /// On the stack: the trips that are left before the next poll.
  llvm::Value* tripsLeft_ = nullptr;
};

}  // namespace ingot::cpu
