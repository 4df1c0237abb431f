#include "Grid.h"

namespace mlir::shoal::padding {

/// A grid with more cells is coarsened, which bounds the cost of each op.
constexpr size_t maxCells = 256;

static size_t getCell(ArrayRef<Axis> axes, Indices indices) {
  size_t cell = 0;
  for (auto [axis, index] : llvm::zip_equal(axes, indices))
    cell = cell * axis.getClasses().size() + axis.getRunAt(index).label;
  return cell;
}

Grid::Grid(ArrayRef<int64_t> shape, const Element &element)
    : axes(llvm::map_to_vector(shape, [](int64_t size) { return Axis(size); })),
      cells(!llvm::is_contained(shape, 0), element) {}

Grid::Grid(SmallVector<Axis> axes, function_ref<Element(Indices)> compute,
           const Source *absent)
    : axes(std::move(axes)), absent(absent) {
  forEachCell(this->axes,
              [&](Indices indices) { cells.push_back(compute(indices)); });
  for (unsigned dim : llvm::seq<unsigned>(this->axes.size()))
    mergeEqualClasses(dim);
  if (cells.size() > maxCells)
    *this = coarsen();
}

void Grid::mergeEqualClasses(unsigned dim) {
  ArrayRef<Axis::Class> classes = axes[dim].getClasses();
  if (classes.size() < 2)
    return;
  auto inner =
      static_cast<size_t>(countCells(ArrayRef(axes).drop_front(dim + 1)));
  auto areEqual = [&](unsigned a, unsigned b) {
    for (size_t row = 0; row < cells.size(); row += inner * classes.size())
      if (ArrayRef(cells).slice(row + a * inner, inner) !=
          ArrayRef(cells).slice(row + b * inner, inner))
        return false;
    return bool(classes[a].padding) == bool(classes[b].padding);
  };
  SmallVector<unsigned> distinct;
  SmallVector<Axis> merged = axes;
  merged[dim] = axes[dim].relabel([&](unsigned label) {
    const auto *equal = llvm::find_if(
        distinct, [&](unsigned other) { return areEqual(label, other); });
    uint64_t key = equal == distinct.end() ? label : *equal;
    if (key == label && distinct.size() < maxCells)
      distinct.push_back(label);
    return std::pair(key, classes[label].padding);
  });
  if (merged[dim].getClasses().size() < classes.size())
    regroup(std::move(merged));
}

void Grid::regroup(SmallVector<Axis> coarser) {
  SmallVector<std::optional<Element>, 1> joined(
      static_cast<size_t>(countCells(coarser)));
  forEachCell(axes, [&](Indices indices) {
    std::optional<Element> &cell = joined[getCell(coarser, indices)];
    cell = cell ? cell->join(at(indices)) : at(indices);
  });
  axes = std::move(coarser);
  cells.clear();
  for (const std::optional<Element> &cell : joined)
    cells.push_back(cell.value_or(Element()));
}

Grid Grid::coarsen() const {
  Grid result = *this;
  result.regroup(llvm::map_to_vector(axes, [](const Axis &axis) {
    return axis.relabel([&](unsigned label) {
      const Source *padding = axis.getClasses()[label].padding;
      return std::pair(uint64_t(bool(padding)), padding);
    });
  }));
  return result;
}

size_t Grid::hash() const {
  llvm::hash_code code = llvm::hash_value(cells.size());
  for (const Axis &axis : axes)
    for (const Axis::Class &one : axis.getClasses())
      code = llvm::hash_combine(code, one.first);
  for (const Element &cell : cells) {
    bool counts = cell.number && cell.isFinite() && !cell.is(0);
    code = llvm::hash_combine(
        code, cell.low, cell.high,
        counts ? llvm::bit_cast<int64_t>(cell.number->real()) : 0);
  }
  return code;
}

SmallVector<int64_t> Grid::getShape() const {
  return llvm::map_to_vector(axes, std::mem_fn(&Axis::size));
}

const Element &Grid::at(Indices indices) const {
  return cells[getCell(axes, indices)];
}

const Source *Grid::getPaddingAt(Indices indices) const {
  const Source *padding = absent;
  for (auto [axis, index] : llvm::zip_equal(axes, indices))
    padding = either(padding, axis.getPaddingAt(index));
  return padding;
}

Grid Grid::map(function_ref<Element(Element)> change) const {
  return {axes, [&](Indices indices) { return change(at(indices)); }, absent};
}

Grid Grid::zip(
    const Grid &other,
    function_ref<Element(const Element &, const Element &)> rule) const {
  SmallVector<Axis> both;
  for (auto [own, others] : llvm::zip_equal(axes, other.axes))
    both.push_back(own.refine(others));
  return {std::move(both),
          [&](Indices indices) { return rule(at(indices), other.at(indices)); },
          either(absent, other.absent)};
}

Grid Grid::join(const Grid &other, bool widen) const {
  return zip(other, [&](const Element &a, const Element &b) {
    return a.join(b, widen);
  });
}

Element Grid::summarize(Operation *op) const {
  std::optional<Element> all;
  for (const Element &cell : cells) {
    Element one = withoutPlace(cell).strayed(op);
    all = all ? all->join(one) : one;
  }
  return all.value_or(Element());
}

Grid Grid::slice(unsigned dim, int64_t start, int64_t count, int64_t stride,
                 const Element &outside) const {
  if (start == 0 && stride == 1 && count == axes[dim].size())
    return *this;
  SmallVector<Axis> sliced = axes;
  sliced[dim] = axes[dim].slice(start, count, stride);
  auto read = [&](Indices indices) {
    SmallVector<int64_t> from(indices);
    from[dim] = start + indices[dim] * stride;
    if (from[dim] >= axes[dim].size())
      return outside;
    Element element = at(from);
    element.copy = {};
    if (Position &position = element.position;
        position && position.axis == int(dim))
      position = {position.axis, position.stride * stride,
                  position.offset + position.stride * start};
    return element;
  };
  return {std::move(sliced), read, absent};
}

Grid Grid::blur(unsigned dim, int64_t count, Operation *op) const {
  ArrayRef<Axis::Class> classes = axes[dim].getClasses();
  bool isAllPadding =
      llvm::all_of(classes, [](const Axis::Class &one) { return one.padding; });
  SmallVector<Axis> blurred = axes;
  blurred[dim] = Axis(count);
  auto read = [&](Indices indices) {
    SmallVector<int64_t> from(indices);
    std::optional<Element> any;
    for (const Axis::Class &one : classes) {
      if (one.padding && !op && !isAllPadding)
        continue;
      from[dim] = one.first;
      Element element = withoutPlace(at(from));
      if (one.padding && op)
        element = element.strayed(op);
      else if (one.padding)
        element.padded = nullptr;
      any = any ? any->join(element) : element;
    }
    return any.value_or(Element());
  };
  return {std::move(blurred), read, absent};
}

Grid Grid::insert(const Grid &part, Indices offsets, Operation *op) const {
  if (part.cells.empty())
    return *this;
  SmallVector<int64_t> sizes = part.getShape(), shape = getShape();
  if (sizes == shape)
    return part;
  SmallVector<Axis> both;
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    int64_t start = offsets[dim], end = start + sizes[dim];
    Axis window = part.axes[dim].slice(-start, axis.size());
    // Where nothing of the old elements is left, nor is their being padding.
    SmallVector<int64_t> slab = shape;
    slab[dim] = sizes[dim];
    Axis old = axis.splitAt(start).splitAt(end);
    both.push_back(window.refine(old.relabel([&](unsigned label) {
      const Axis::Class &one = old.getClasses()[label];
      bool isGone = slab == sizes && one.first >= start && one.first < end;
      return std::pair(uint64_t(label), isGone ? nullptr : one.padding);
    })));
  }
  auto read = [&](Indices indices) {
    SmallVector<int64_t> from;
    for (auto [index, start, size] : llvm::zip_equal(indices, offsets, sizes)) {
      if (index < start || index >= start + size)
        return at(indices);
      from.push_back(index - start);
    }
    Element element = withoutPlace(part.at(from));
    return part.absent && !absent ? element.strayed(op) : element;
  };
  return {std::move(both), read, absent};
}

Grid Grid::concat(ArrayRef<const Grid *> parts, unsigned dim) {
  SmallVector<Axis> axes = parts.front()->axes;
  Axis::Builder joined;
  DenseMap<const Grid *, uint64_t> keys;
  SmallVector<int64_t> starts{0};
  for (const Grid *part : parts) {
    auto [key, isNew] = keys.try_emplace(part, uint64_t(keys.size()) << 32);
    for (unsigned other : llvm::seq<unsigned>(axes.size()))
      if (isNew && other != dim)
        axes[other] = axes[other].refine(part->axes[other]);
    joined.append(part->axes[dim], key->second, part->absent);
    starts.push_back(starts.back() + part->axes[dim].size());
  }
  axes[dim] = joined.take();
  return {std::move(axes), [&](Indices indices) {
            SmallVector<int64_t> from(indices);
            size_t part =
                llvm::upper_bound(starts, from[dim]) - starts.begin() - 1;
            from[dim] -= starts[part];
            return withoutPlace(parts[part]->at(from));
          }};
}

} // namespace mlir::shoal::padding
