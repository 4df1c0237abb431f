#include "shoal/Runtime/Program.h"
#include "Runtime/CAPI/PlainBuffers.h"
#include "Runtime/Device/Join.h"
#include "Runtime/Image/TensorType.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Runner.h"

#include <algorithm>

using namespace shoal::runtime;

struct ShoalProgram {
  explicit ShoalProgram(Image read)
      : image(std::move(read)), buffers(image.manifest.signature),
        arguments(describe(signature().arguments)),
        results(describe(signature().results)) {}

  const Signature &signature() const { return buffers.signature(); }

  static std::vector<ShoalTensor> describe(const std::vector<Tensor> &tensors) {
    std::vector<ShoalTensor> described;
    described.reserve(tensors.size());
    for (const Tensor &tensor : tensors)
      described.push_back({tensor.name.c_str(),
                           describeType(*tensor.type, tensor.shape),
                           tensor.buffer, tensor.offset});
    return described;
  }

  RunOptions &changeOptions() {
    if (session)
      fail("expected options and functions before the program is prepared");
    return options;
  }

  void prepare() {
    if (!code)
      code.emplace(image);
    if (!session)
      session.emplace(image.manifest, code->get(), options.session);
  }

  Image image;
  PlainBuffers buffers;
  std::vector<ShoalTensor> arguments, results;
  RunOptions options;
  std::optional<LoadedCode> code;
  std::optional<Session> session;
};

static thread_local std::string lastError;

/// Returns what `work` does, or notes its exception and returns `failed`.
template <typename Work>
static auto guard(decltype(std::declval<Work>()()) failed, Work work) noexcept {
  try {
    return work();
  } catch (const std::exception &error) {
    lastError = error.what();
    return failed;
  }
}

template <typename Pointer>
static Pointer require(Pointer pointer, const char *what) {
  if (!pointer)
    fail("expected ", what, ", but got null");
  return pointer;
}

template <typename Program>
static Program &get(Program *program) {
  return *require(program, "a program");
}

template <typename Item>
static const Item &at(const std::vector<Item> &items, int64_t index,
                      const char *what) {
  if (index < 0 || index >= std::ssize(items))
    fail("expected the index of one of ", items.size(), " ", what, ", but got ",
         index);
  return items[index];
}

/// Kernels are compiled on the promises that are checked here.
static std::vector<std::vector<void *>> takeBuffers(const ShoalProgram &program,
                                                    void *const *buffers) {
  const std::vector<int64_t> &sizes = program.signature().bufferBytes;
  std::vector<bool> written(sizes.size());
  for (const Tensor &result : program.signature().results)
    written[result.buffer] = true;

  struct Range {
    uintptr_t begin, end;
    size_t replica, buffer;
  };
  std::vector<Range> ranges;
  const Manifest &manifest = program.image.manifest;
  std::vector<std::vector<void *>> byReplica(
      findBackend(manifest.backend).countLocal(manifest.replicas));
  for (size_t replica = 0; replica < byReplica.size(); ++replica) {
    for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
      void *address =
          require(buffers, "buffers")[replica * sizes.size() + buffer];
      byReplica[replica].push_back(address);
      auto begin = reinterpret_cast<uintptr_t>(address);
      if (sizes[buffer] == 0)
        continue;
      if (!address || begin % bufferAlignment != 0)
        fail("expected buffer ", buffer, " of replica ", replica,
             " to be aligned to ", bufferAlignment, " bytes, but got ",
             address);
      ranges.push_back({begin, begin + sizes[buffer], replica, buffer});
    }
  }

  std::ranges::sort(ranges, {}, &Range::begin);
  for (auto first = ranges.begin(); first != ranges.end(); ++first)
    for (auto other = first + 1;
         other != ranges.end() && other->begin < first->end; ++other)
      if (written[first->buffer] || written[other->buffer])
        fail("expected a result's buffer to overlap no other, but buffer ",
             first->buffer, " of replica ", first->replica, " overlaps buffer ",
             other->buffer, " of replica ", other->replica);
  return byReplica;
}

const char *shoalLastError() { return lastError.c_str(); }

ShoalProgram *shoalOpen(const char *path) {
  return guard(nullptr, [&] {
    return new ShoalProgram(readImage(require(path, "a path")));
  });
}

ShoalProgram *shoalOpenBytes(const void *bytes, size_t size) {
  return guard(nullptr, [&] {
    const auto *text = static_cast<const char *>(require(bytes, "a file"));
    return new ShoalProgram(deserialize({text, size}));
  });
}

void shoalClose(ShoalProgram *program) { delete program; }

int64_t shoalReplicas(const ShoalProgram *program) {
  return guard(-1, [&] { return get(program).image.manifest.replicas; });
}

int64_t shoalArgumentCount(const ShoalProgram *program) {
  return guard(-1, [&] { return std::ssize(get(program).arguments); });
}

int64_t shoalResultCount(const ShoalProgram *program) {
  return guard(-1, [&] { return std::ssize(get(program).results); });
}

const ShoalTensor *shoalArgument(const ShoalProgram *program, int64_t index) {
  return guard(nullptr,
               [&] { return &at(get(program).arguments, index, "arguments"); });
}

const ShoalTensor *shoalResult(const ShoalProgram *program, int64_t index) {
  return guard(nullptr,
               [&] { return &at(get(program).results, index, "results"); });
}

int64_t shoalBufferCount(const ShoalProgram *program) {
  return guard(
      -1, [&] { return std::ssize(get(program).signature().bufferBytes); });
}

int64_t shoalBufferBytes(const ShoalProgram *program, int64_t buffer) {
  return guard(-1, [&] {
    return at(get(program).signature().bufferBytes, buffer, "buffers");
  });
}

int shoalSetOption(ShoalProgram *program, const char *name, const char *value) {
  return guard(-1, [&] {
    std::string_view option = require(name, "a name");
    if (option != "timeout" && option != "threads" && option != "devices" &&
        option != "library")
      fail(
          "expected the option timeout, threads, devices or library, but got '",
          option, "'");
    std::string word = concat("--", option, "=", require(value, "a value"));
    applyOptions(describeOptions(get(program).changeOptions()), {&word, 1});
    return 0;
  });
}

int shoalBind(ShoalProgram *program, const char *symbol,
              ShoalExternal function) {
  return guard(-1, [&] {
    get(program).changeOptions().session.functions.insert_or_assign(
        require(symbol, "a symbol"), require(function, "a function"));
    return 0;
  });
}

int shoalPrepare(ShoalProgram *program) {
  return guard(-1, [&] {
    get(program).prepare();
    return 0;
  });
}

int shoalRun(ShoalProgram *program, void *const *buffers, int64_t steps) {
  return guard(-1, [&] {
    if (steps < 1)
      fail("expected at least one step, but got ", steps);
    auto byReplica = takeBuffers(get(program), buffers);
    program->prepare();
    const Manifest &manifest = program->image.manifest;
    Processes *processes = joinBackend(manifest.backend, manifest.replicas,
                                       program->options.session.timeout);
    program->buffers.run(*program->session, processes, byReplica, steps);
    return 0;
  });
}
