#include "Evaluate.h"
#include "Means.h"
#include "Scalars.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace mlir::shoal::padding {
namespace {
using Members = ArrayRef<const Grid *>;
/// How many members have each operand.
using Counts = llvm::MapVector<const Grid *, int64_t>;

/// Makes a sum of known counts known, since a mean may divide by it.
void addCounts(Element &sum, const Counts &members, Indices indices,
               Type type) {
  double exact = 0;
  for (auto [member, count] : members) {
    const Element &term = member->at(indices);
    double value =
        term.number ? term.number->real() : static_cast<double>(term.low);
    if (value < 0 || !(value < 0x1p30) || !term.is(int64_t(value)))
      return;
    exact += value * static_cast<double>(count);
  }
  if (type.isF32() || type.isF64())
    sum.number = exact;
  else if (type.isInteger() &&
           llvm::isIntN(type.getIntOrFloatBitWidth(), int64_t(exact)))
    sum.low = sum.high = int64_t(exact);
}

/// An element is padding only if it is on all members. Otherwise the members on
/// which it is must change nothing.
Element reduceAt(Reduction op, const Counts &members, Indices indices,
                 int64_t size) {
  Kind kind = op.getKind();
  bool isMean = kind == Kind::Mean, isSquare = kind == Kind::SquareAdd;
  Kind how = isMean || isSquare ? Kind::Add : kind;
  Type type = op.getInput().getType().getElementType();
  bool isPadding = llvm::all_of(members.keys(), [&](const Grid *member) {
    return member->getPaddingAt(indices);
  });

  std::optional<Element> result;
  Total total;
  bool wasDivided = false;
  for (bool wantsSuspects : {false, true}) {
    for (auto [member, count] : members) {
      Element term = withoutPlace(member->at(indices));
      const Source *padding =
          isPadding ? nullptr : member->getPaddingAt(indices);
      if ((padding || term.leak || (term.padded && !isPadding)) !=
          wantsSuspects)
        continue;
      total = either(total, padding ? Total{.source = padding} : term.total);
      wasDivided |= term.wasDivided || padding;
      if (isSquare)
        term = combine(Kind::Mul, term, term, type);
      if (result && wantsSuspects) {
        Element before = *result;
        before.copy = {op.getResult()};
        if (combine(how, before, term, type).isStill(before) && !isMean)
          continue;
      }
      if (padding) {
        term.leak = either(term.leak, Leak{op, padding, isMean});
        term.padded = nullptr;
      }
      result = result ? combine(how, *result, term, type) : term;
      if (count > 1)
        result =
            result->join(combine(how, *result, term, type), /*widen=*/true);
    }
  }

  Element element = result.value_or(Element());
  element.total = how == Kind::Add && !isSquare ? total : Total();
  if (members.size() > 1 && element.total && !total.isJoined)
    noteJoin(element, wasDivided, isMean, op);
  if (kind == Kind::Add)
    addCounts(element, members, indices, type);
  if (isMean && !element.is(0) && element.isFinite())
    element = element.join(Element());
  if (isMean)
    noteDivision(element, static_cast<double>(size), op);
  return element;
}

Grid reduce(Reduction op, Members members) {
  Counts counts;
  for (const Grid *member : members)
    ++counts[member];
  auto isAbsent = [](const Grid *member) { return member->getAbsent(); };
  bool areAbsent = llvm::all_of(counts.keys(), isAbsent);
  SmallVector<Axis> axes(members.front()->getAxes());
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    for (const Grid *member : counts.keys())
      axis = axis.refine(member->getAxes()[dim]);
    axis = axis.relabel([&](unsigned label) {
      const Axis::Class &one = axis.getClasses()[label];
      bool isPadding = llvm::all_of(counts.keys(), [&](const Grid *member) {
        return member->getAxes()[dim].getPaddingAt(one.first) ||
               (isAbsent(member) && !areAbsent);
      });
      return std::pair(uint64_t(label), isPadding ? one.padding : nullptr);
    });
  }
  return {std::move(axes),
          [&](Indices indices) {
            return reduceAt(op, counts, indices, std::ssize(members));
          },
          areAbsent ? isAbsent(members.front()) : nullptr};
}

Grid flatten(const Grid &grid, Operation *op) {
  return grid.reshape(ShapedType::getNumElements(grid.getShape()), op);
}

class Exchange {
public:
  Exchange(Grouped op, Members members)
      : op(op), members(members),
        type(cast<ShapedType>(op->getResult(0).getType())),
        zero(Element::ofZero(type.getElementType())) {}

  /// Gives each rank its piece of what `getWhole` returns for it.
  std::vector<Grid> cut(std::optional<int64_t> dim,
                        function_ref<const Grid &(size_t)> getWhole) const {
    int64_t piece = type.getDimSize(dim.value_or(0));
    return forEachRank([&](size_t rank) {
      const Grid &whole = getWhole(rank);
      return (dim ? whole : flatten(whole, op))
          .slice(dim.value_or(0), int64_t(rank) * piece, piece, 1, zero);
    });
  }

  Grid gather(std::optional<int64_t> dim) const {
    if (dim)
      return Grid::concat(members, *dim).slice(*dim, 0, type.getDimSize(*dim));
    std::map<const Grid *, Grid> flat;
    auto parts = llvm::map_to_vector(members, [&](const Grid *member) {
      auto [entry, isNew] = flat.try_emplace(member);
      if (isNew)
        entry->second = flatten(*member, op);
      return &std::as_const(entry->second);
    });
    return Grid::concat(parts, 0)
        .slice(0, 0, type.getNumElements())
        .reshape(type.getShape(), op);
  }

  std::vector<Grid> exchange(int64_t split, int64_t concat) const {
    Grid all = Grid::concat(members, concat);
    if (split != concat)
      return cut(split, [&](size_t) -> const Grid & { return all; });
    // That dimension runs over the senders, the receivers and a piece.
    SmallVector<int64_t> shape(type.getShape());
    shape[split] /= std::ssize(members);
    shape.insert(shape.begin() + split, 2, std::ssize(members));
    all = all.reshape(shape, op);
    return forEachRank([&](size_t rank) {
      return all.slice(split + 1, int64_t(rank), 1)
          .reshape(type.getShape(), op);
    });
  }

  std::vector<Grid> permute(ArrayRef<std::pair<int64_t, int64_t>> moves) const {
    std::vector<Grid> results(members.size(), getZeros());
    for (auto [from, to] : moves)
      results[to] = *members[from];
    return results;
  }

  Grid broadcast(const Element &root) const {
    if (root.isKnown() && root.low >= 0 && root.low < std::ssize(members))
      return *members[root.low];
    Grid any = *members.front();
    for (const Grid *member :
         SetVector<const Grid *>(llvm::from_range, members))
      any = any.join(*member);
    return any;
  }

  std::vector<Grid> deliver(const Grid &grid, const Element &root) const {
    if (!root.isKnown())
      return {grid.join(getZeros())};
    return forEachRank([&](size_t rank) {
      return root.is(int64_t(rank)) ? grid : getZeros();
    });
  }

private:
  Grid getZeros() const { return {type.getShape(), zero}; }
  std::vector<Grid> forEachRank(function_ref<Grid(size_t)> compute) const {
    std::vector<Grid> results;
    results.reserve(members.size());
    for (size_t rank : llvm::seq(members.size()))
      results.push_back(compute(rank));
    return results;
  }

  Grouped op;
  Members members;
  ShapedType type;
  Element zero;
};

} // namespace

std::vector<Grid> evaluateGrouped(Grouped op, Members members,
                                  const Element &root) {
  using Grids = std::vector<Grid>;
  Exchange exchange(op, members);
  Grid reduced;
  if (auto reduction = dyn_cast<Reduction>(*op))
    reduced = reduce(reduction, members);
  return TypeSwitch<Operation *, Grids>(op)
      .Case([&](AllReduceOp) { return Grids{reduced}; })
      .Case([&](ReduceOp) { return exchange.deliver(reduced, root); })
      .Case([&](ReduceScatterOp scatter) {
        return exchange.cut(scatter.getDim(),
                            [&](size_t) -> const Grid & { return reduced; });
      })
      .Case([&](SliceOp slice) {
        return exchange.cut(slice.getDim(), [&](size_t rank) -> const Grid & {
          return *members[rank];
        });
      })
      .Case([&](AllGatherOp gather) {
        return Grids{exchange.gather(gather.getDim())};
      })
      .Case([&](AllToAllOp all) {
        return exchange.exchange(all.getSplit(), all.getConcat());
      })
      .Case([&](PermuteOp permute) {
        return exchange.permute(permute.getMoves());
      })
      .Case([&](BroadcastOp) { return Grids{exchange.broadcast(root)}; });
}

} // namespace mlir::shoal::padding
