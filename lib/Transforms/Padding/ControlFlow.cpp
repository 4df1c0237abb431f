/// \file
/// The branches and loops of `Flow`.

#include "Flow.h"

namespace mlir::shoal::padding {

/// A loop's iterations are looked at in no more ranges than this.
constexpr int maxRanges = 4096;

void Flow::inherit(List &results, const Facts &control, Operation *op) {
  for (Facts &result : results)
    result = zip(result, control, [&](const Grid &grid, const Grid &cause) {
      return grid.map([&](Element element) {
        element.inherit(cause.summarize(op));
        return element;
      });
    });
}

bool Flow::widen(List &known, const List &next) {
  bool changed = false;
  for (auto [old, added] : llvm::zip_equal(known, next)) {
    Facts joined = zip(old, added, [](const Grid &a, const Grid &b) {
      return a.join(b, /*widen=*/true);
    });
    changed |= joined != old;
    old = std::move(joined);
  }
  return changed;
}

Flow::List Flow::evaluateBranch(Operation *op) {
  if (op->getNumResults() == 0)
    return {};
  Facts selector = get(op->getOperand(0));
  SmallVector<List> arms;
  for (Region &arm : op->getRegions())
    arms.push_back(run(arm.front(), {}));
  auto getArm = [&](const Element &known) -> size_t {
    auto cases = dyn_cast<scf::IndexSwitchOp>(op);
    if (!cases)
      return known.is(0);
    // The default arm comes first.
    size_t found =
        llvm::find(cases.getCases(), known.low) - cases.getCases().begin();
    return (found + 1) % arms.size();
  };

  List results;
  for (size_t number : llvm::seq<size_t>(op->getNumResults())) {
    Partition alike = selector.partition;
    for (const List &arm : arms)
      alike = partitions.meet(alike, arm[number].partition);
    results.push_back(collect(alike, [&](int32_t replica) {
      const Element &own = selector.on(replica).getScalar();
      if (own.isKnown())
        return arms[getArm(own)][number].on(replica);
      Grid any = arms.front()[number].on(replica);
      for (const List &arm : llvm::drop_begin(arms))
        any = any.join(arm[number].on(replica));
      return any;
    }));
  }
  inherit(results, selector, op);
  return results;
}

/// An element that an iteration hands on as it got it takes nothing from that
/// iteration.
Flow::List Flow::runIteration(scf::ForOp loop, const Facts &counter,
                              const List &carried) {
  List arguments{counter};
  for (auto [known, value] : llvm::zip_equal(carried, loop.getRegionIterArgs()))
    arguments.push_back(collect(known.partition, [&](int32_t replica) {
      return known.on(replica).map([&](Element element) {
        element.copy = {value};
        return element;
      });
    }));
  List next = run(*loop.getBody(), arguments);
  for (auto [known, old, value] :
       llvm::zip_equal(next, carried, loop.getRegionIterArgs())) {
    auto settle = [&](Element after, Element before) {
      if (after.copy != Copy{value}) {
        after.copy = {};
        after.position = {};
        return after;
      }
      if (const Source *skipped = after.leak.source; skipped && !before.total)
        before.total = {skipped, static_cast<double>(skipped->piece)};
      return before;
    };
    known = zip(known, old, [&](const Grid &after, const Grid &before) {
      return after.zip(before, settle);
    });
  }
  return next;
}

/// Takes the iterations in ranges, which the body shortens until all of a range
/// read the same classes.
Flow::List Flow::evaluateCounted(scf::ForOp loop, int64_t begin, int64_t end,
                                 int64_t step) {
  List carried = getAll(loop.getInitArgs());
  int64_t count = llvm::divideCeilSigned(end - begin, step);
  size_t depth = iterations.size();
  auto runRange = [&] {
    Element counter;
    counter.position = {-1 - int(depth), step, begin};
    confine(counter, iterations[depth].first, iterations[depth].last);
    return runIteration(loop, everywhere({{}, counter}), carried);
  };
  for (int64_t first = 0, ranges = 0; first < count; ++ranges) {
    iterations.push_back({first, count - 1, ranges < maxRanges});
    List next;
    for (int64_t last = count; last != iterations[depth].last;) {
      last = iterations[depth].last;
      next = runRange();
    }
    bool repeats = next != carried && iterations[depth].last > first;
    carried = std::move(next);
    while (repeats)
      repeats = widen(carried, runRange());
    first = iterations.pop_back_val().last + 1;
  }
  return carried;
}

Flow::List Flow::evaluateFor(scf::ForOp loop) {
  List bounds =
      getAll({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  auto getBound = [&](size_t number, int32_t replica = 0) -> const Element & {
    return bounds[number].on(replica).getScalar();
  };
  bool isCounted = llvm::all_of(llvm::seq<size_t>(3), [&](size_t number) {
    return bounds[number].grids.size() == 1 && getBound(number).isKnown() &&
           llvm::isInt<40>(getBound(number).low);
  });
  List carried = getAll(loop.getInitArgs());
  if (isCounted && llvm::isUInt<19>(getBound(2).low) && !getBound(2).is(0) &&
      !loop.getUnsignedCmp()) {
    carried = evaluateCounted(loop, getBound(0).low, getBound(1).low,
                              getBound(2).low);
  } else {
    Partition alike = partitions.meet(bounds[0].partition, bounds[1].partition);
    auto isIdle = [&](int32_t replica) {
      return !loop.getUnsignedCmp() &&
             getBound(0, replica).low >= getBound(1, replica).high;
    };
    Facts counter = collect(alike, [&](int32_t replica) {
      bool hasRange = !isIdle(replica) && !loop.getUnsignedCmp();
      return Grid({}, hasRange
                          ? Element::ofInteger(getBound(0, replica).low,
                                               getBound(1, replica).high - 1)
                          : Element());
    });
    List next;
    do {
      next = runIteration(loop, counter, carried);
      for (auto [known, old] : llvm::zip_equal(next, carried))
        known = collect(partitions.meet(alike, partitions.meet(known.partition,
                                                               old.partition)),
                        [&](int32_t replica) {
                          return (isIdle(replica) ? old : known).on(replica);
                        });
    } while (widen(carried, next));
  }
  for (const Facts &bound : bounds)
    inherit(carried, bound, loop);
  return carried;
}

Flow::List Flow::evaluateWhile(scf::WhileOp loop) {
  List carried = getAll(loop.getInits()), tested;
  for (Facts &known : carried)
    known = collect(known.partition, [&](int32_t replica) {
      return known.on(replica).map(withoutPlace);
    });
  do
    tested = run(*loop.getBeforeBody(), carried);
  while (
      widen(carried, run(*loop.getAfterBody(), ArrayRef(tested).drop_front())));
  List results(ArrayRef(tested).drop_front());
  inherit(results, tested.front(), loop);
  return results;
}

} // namespace mlir::shoal::padding
