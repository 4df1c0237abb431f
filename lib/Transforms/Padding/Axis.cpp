#include "Axis.h"

namespace mlir::shoal::padding {

void Axis::Builder::append(int64_t count, uint64_t key, const Source *padding) {
  if (count <= 0)
    return;
  int64_t first = axis.size(), end = first + count;
  auto [entry, isNew] = labels.try_emplace(key, axis.classes.size());
  if (isNew)
    axis.classes.push_back({first, first, padding});
  axis.classes[entry->second].last = end - 1;
  if (first > 0 && axis.runs.back().label == entry->second)
    axis.runs.back().end = end;
  else
    axis.runs.push_back({end, entry->second});
}

void Axis::Builder::append(const Axis &part, uint64_t firstKey,
                           const Source *padding) {
  for (int64_t start = 0; Run run : part.runs)
    append(run.end - std::exchange(start, run.end), firstKey + run.label,
           either(padding, part.classes[run.label].padding));
}

Axis::Axis(int64_t size, const Source *padding) {
  if (size == 0)
    return;
  runs.push_back({size, 0});
  classes.push_back({0, size - 1, padding});
}

const Axis::Run &Axis::getRunAt(int64_t index) const {
  return *llvm::partition_point(runs,
                                [&](Run run) { return run.end <= index; });
}

const Source *Axis::getPadding() const {
  for (const Class &one : classes)
    if (one.padding)
      return one.padding;
  return nullptr;
}

Axis Axis::slice(int64_t start, int64_t count, int64_t stride) const {
  Builder result;
  for (int64_t done = 0, taken = 0; done < count; done += taken) {
    int64_t index = start + done * stride;
    bool isInside = index >= 0 && index < size();
    const Run *run = isInside ? &getRunAt(index) : nullptr;
    // How far the index can move before it meets another run.
    int64_t room = (count - done) * std::abs(stride);
    if (run && stride > 0)
      room = run->end - index;
    else if (run)
      room = index + 1 - (run == runs.begin() ? 0 : run[-1].end);
    else if ((index < 0) == (stride > 0))
      room = index < 0 ? -index : index + 1 - size();
    taken =
        std::min(count - done, llvm::divideCeilSigned(room, std::abs(stride)));
    result.append(taken, run ? run->label : classes.size(),
                  run ? classes[run->label].padding : nullptr);
  }
  return result.take();
}

Axis Axis::refine(const Axis &other) const {
  Builder result;
  const Run *a = runs.begin(), *b = other.runs.begin();
  for (int64_t start = 0; start < size();) {
    int64_t end = std::min(a->end, b->end);
    result.append(
        end - std::exchange(start, end), uint64_t(a->label) << 32 | b->label,
        either(classes[a->label].padding, other.classes[b->label].padding));
    a += a->end == end;
    b += b->end == end;
  }
  return result.take();
}

Axis Axis::splitAt(int64_t index) const {
  index = std::clamp<int64_t>(index, 0, size());
  Builder halves;
  halves.append(index, 0);
  halves.append(size() - index, 1);
  return refine(halves.take());
}

Axis Axis::relabel(
    function_ref<std::pair<uint64_t, const Source *>(unsigned)> rule) const {
  auto names = llvm::map_to_vector(llvm::seq<unsigned>(classes.size()), rule);
  Builder result;
  for (int64_t start = 0; Run run : runs)
    result.append(run.end - std::exchange(start, run.end),
                  names[run.label].first, names[run.label].second);
  return result.take();
}

double countCells(ArrayRef<Axis> axes) {
  double count = 1;
  for (const Axis &axis : axes)
    count *= static_cast<double>(axis.getClasses().size());
  return count;
}

void forEachCell(ArrayRef<Axis> axes,
                 function_ref<void(ArrayRef<int64_t>)> visit) {
  SmallVector<int64_t> indices(axes.size());
  auto count = static_cast<size_t>(countCells(axes));
  for (size_t cell = 0; cell < count; ++cell) {
    size_t rest = cell;
    for (size_t dim : llvm::reverse(llvm::seq(axes.size()))) {
      ArrayRef<Axis::Class> classes = axes[dim].getClasses();
      indices[dim] = classes[rest % classes.size()].first;
      rest /= classes.size();
    }
    visit(indices);
  }
}

} // namespace mlir::shoal::padding
