#include "Runtime/Cli/Inputs.h"

#include "Runtime/Array/Conversion.h"
#include "Runtime/Formats/Archive.h"
#include "Runtime/Formats/Contents.h"
#include "Runtime/Formats/Literal.h"
#include "Runtime/Formats/Npy.h"
#include "Runtime/Image/Naming.h"
#include "shoal/Runtime/Error.h"

#include <cstring>
#include <filesystem>

namespace shoal::runtime {
namespace {

/// The archives in use, so that each is opened once.
class Archives {
public:
  const Archive &open(const std::string &path) {
    return files.try_emplace(path, path).first->second;
  }

  HostArray find(const std::string &path, const std::string &key) {
    if (!open(path).contains(key))
      fail("expected the key '", key, "' in '", path, "', but found ",
           listNames(open(path).keys()));
    return open(path).read(key);
  }

private:
  std::map<std::string, Archive> files;
};

} // namespace

/// As for `np.load`, a single array is that whatever its file is called.
static std::optional<ArchivePath> findArchive(const std::string &input) {
  std::error_code absent;
  if (input.ends_with(".npz") &&
      std::filesystem::is_regular_file(input, absent) &&
      mapInput(input)->text().starts_with(npyMagic))
    return std::nullopt;
  return ArchivePath::parse(input);
}

/// Returns the input for each argument. Bare archives serve by name, and the
/// other inputs serve the other arguments in order.
static std::vector<std::string> assign(std::span<const Tensor> arguments,
                                       std::span<const std::string> inputs,
                                       Archives &archives) {
  std::vector<std::string> assigned(arguments.size()), inOrder;
  for (const std::string &input : inputs) {
    std::optional<ArchivePath> path = findArchive(input);
    if (!path || path->key) {
      inOrder.push_back(input);
      continue;
    }
    const Archive &archive = archives.open(input);
    bool serves = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!archive.contains(arguments[i].name))
        continue;
      std::string keyed = input + ":" + arguments[i].name;
      if (!assigned[i].empty())
        fail(describe("argument", arguments[i]), ": expected one input, but ",
             "got '", assigned[i], "' and '", keyed, "'");
      assigned[i] = std::move(keyed);
      serves = true;
    }
    if (serves)
      continue;
    // `np.savez` numbers the arrays that it is given without names.
    if (!archive.contains("arr_0"))
      fail("expected '", input, "' to hold some of the arguments (",
           listNames(arguments), "), but found ", listNames(archive.keys()),
           "; FILE:KEY chooses one by another name");
    for (int64_t i = 0; archive.contains(concat("arr_", i)); ++i)
      inOrder.push_back(concat(input, ":arr_", i));
  }

  std::vector<size_t> open;
  std::vector<std::string> names;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (assigned[i].empty()) {
      open.push_back(i);
      names.push_back(arguments[i].name);
    }
  if (open.size() != inOrder.size())
    fail(open.size() > inOrder.size()
             ? describe("argument", arguments[open[inOrder.size()]]) +
                   " has no input: "
             : "",
         "expected ", open.size(), " --input, one for each argument",
         open.size() < arguments.size() ? " that no file holds by name" : "",
         " (", listNames(names), "), but got ", inOrder.size());
  for (size_t i = 0; i < open.size(); ++i)
    assigned[open[i]] = inOrder[i];
  return assigned;
}

static void checkArray(const HostArray &array, std::string_view origin,
                       const Tensor &tensor, const PieceMap &map,
                       int64_t steps) {
  Shape expected = map.shape();
  if (tensor.stream) {
    bool hasSteps = array.shape.size() == expected.size() + 1;
    expected.insert(expected.begin(),
                    std::max(steps, hasSteps ? array.shape.front() : 0));
  }
  std::optional<Conversion> conversion =
      Conversion::find(array.typeName, *tensor.type);
  if (array.shape == expected && conversion) {
    try {
      conversion->check(array,
                        tensor.stream ? std::optional(steps) : std::nullopt);
    } catch (const Error &error) {
      fail("cannot convert ", origin, ": ", error.what());
    }
    return;
  }
  if (array.shape == expected &&
      HostArray::serves(array.typeName, *tensor.type))
    return;

  std::string why;
  if (array.shape != expected)
    why = "; " + map.explanation();
  if (array.shape != expected && tensor.stream)
    why += concat("; as a stream it has one more axis in front, of at least ",
                  steps, " for --steps ", steps);
  fail("expected ", spellType(expected, tensor.type->name), ", but ", origin,
       " holds ", spellType(array.shape, array.typeName), why);
}

static HostArray readLiteral(const std::string &text, const Tensor &tensor,
                             const PieceMap &map) {
  HostArray array = parseLiteral(text, *tensor.type);
  // An empty list cannot show the axes within it.
  if (!array.shape.empty() && array.shape.back() == 0) {
    for (size_t axis = array.shape.size() - tensor.stream;
         axis < map.shape().size(); ++axis)
      array.shape.push_back(map.shape()[axis]);
    array.strides = rowMajor(array.shape, tensor.type->bytes);
  }
  return array;
}

Inputs::Inputs(const Manifest &manifest, std::span<const std::string> inputs,
               int64_t steps) {
  const std::vector<Tensor> &tensors = manifest.signature.arguments;
  Archives archives;
  std::vector<std::string> assigned = assign(tensors, inputs, archives);

  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor &tensor = tensors[i];
    const std::string &input = assigned[i];
    std::list<Argument> &list = tensor.stream ? streams : fixed;
    list.push_back({tensor, PieceMap::of(tensor, manifest.replicas), nullptr,
                    input == "random"});
    all.push_back(&list.back());
    const PieceMap &map = list.back().map;
    if (list.back().isRandom) {
      list.back().source = makeRandomSource(i, map);
      continue;
    }
    try {
      std::optional<ArchivePath> path = findArchive(input);
      bool literal = !path && isLiteral(input);
      HostArray array = path ? archives.find(path->file, path->key.value_or(""))
                        : literal ? readLiteral(input, tensor, map)
                                  : readNpy(input);
      checkArray(array, literal ? "the literal" : "'" + input + "'", tensor,
                 map, steps);
      list.back().source =
          makeArraySource(std::move(array), map, tensor.stream);
    } catch (const Error &error) {
      fail(describe("argument", tensor), ": ", error.what());
    }
  }
}

void Inputs::loadOnce(Storage &storage, bool resumes) {
  for (; !fixed.empty(); fixed.pop_front())
    if (!resumes || !fixed.front().tensor.next)
      storage[fixed.front().tensor].fill(fixed.front().source);
}

void Inputs::loadStep(const Storage &storage, int64_t replica,
                      int64_t step) const {
  for (const auto &[tensor, map, source, isRandom] : streams) {
    std::byte *local = storage.find(tensor, replica);
    if (!map[replica].padding.empty())
      std::memset(local, 0, tensor.bytes());
    source(replica, step, local);
  }
}

} // namespace shoal::runtime
