#include "Target/Codegen.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <future>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

// The archive of LLVM's helpers for what a processor lacks, such as f16
// conversions and 128-bit division.
asm(".pushsection .rodata\n"
    "shoalBuiltinsBegin: .incbin \"" SHOAL_BUILTINS "\"\n"
    "shoalBuiltinsEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char shoalBuiltinsBegin[],
    shoalBuiltinsEnd[];

namespace mlir::shoal {

using namespace llvm;

/// The functions of libm that LLVM and `shoal-convert-scalars-to-llvm` call.
/// Each has a twin for f32, whose name ends in "f".
constexpr StringLiteral libmNames =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp "
    "exp10 exp2 expm1 floor fma fmax fmin fmod ldexp log log10 log1p log2 "
    "nearbyint pow rint round roundeven sin sincos sinh sqrt tan tanh trunc";

static bool isProvided(StringRef symbol) {
  return is_contained({"memcpy", "memmove", "memset"}, symbol) ||
         any_of(split(libmNames, ' '), [&](StringRef name) {
           return symbol == name || symbol == name.str() + "f";
         });
}

static Error checkImports(StringRef image) {
  auto file = object::ELF64LEObjectFile::create({image, "image"});
  if (!file)
    return file.takeError();
  for (object::ELFSymbolRef symbol : file->getDynamicSymbolIterators()) {
    StringRef name = cantFail(symbol.getName());
    if ((cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined) &&
        !isProvided(name))
      return createStringError("expected calls only of libm, but got '" + name +
                               "'");
  }
  return Error::success();
}

static Error writeAll(int file, StringRef bytes) {
  raw_fd_ostream stream(file, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << bytes;
  std::error_code error = stream.error();
  stream.clear_error();
  return errorCodeToError(error);
}

static std::string getPath(int file) {
  return "/proc/self/fd/" + std::to_string(file);
}

static Error runLld(ArrayRef<int> inputs, int output) {
  std::vector<std::string> words = {"ld.lld",        "-shared", "--threads=1",
                                    "--gc-sections", "-O0",     "-o",
                                    getPath(output)};
  append_range(words, map_range(inputs, getPath));
  std::vector<const char *> arguments;
  append_range(arguments, map_range(words, [](auto &w) { return w.c_str(); }));

  // lld keeps its state in globals, which a crash leaves unusable.
  static std::mutex mutex;
  static bool usable = true;
  std::scoped_lock lock(mutex);
  if (!usable)
    return createStringError("the linker failed earlier in this process");
  std::string messages;
  raw_string_ostream stream(messages);
  lld::Result result =
      lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  usable = result.canRunAgain;
  if (result.retCode != 0)
    return createStringError(StringRef(messages).trim());
  return Error::success();
}

/// lld writes a regular file by way of a temporary one, for which it would
/// replace the process's signal handlers. A pipe needs neither.
static Error linkThroughPipe(ArrayRef<int> inputs, SmallString<0> &image) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return errorCodeToError(errnoAsErrorCode());
  std::future<Error> reader = std::async(std::launch::async, [&] {
    return sys::fs::readNativeFileToEOF(ends[0], image);
  });
  Error error = runLld(inputs, ends[1]);
  close(ends[1]);
  error = joinErrors(std::move(error), reader.get());
  close(ends[0]);
  return error;
}

Expected<std::string> link(ArrayRef<std::string> objects) {
  SmallVector<StringRef> inputs(objects);
  inputs.emplace_back(shoalBuiltinsBegin, uintptr_t(shoalBuiltinsEnd) -
                                              uintptr_t(shoalBuiltinsBegin));
  SmallVector<int> files;
  scope_exit closeFiles([&] { for_each(files, close); });
  for (StringRef input : inputs) {
    int file = memfd_create("shoal-object", MFD_CLOEXEC);
    if (file < 0)
      return errorCodeToError(errnoAsErrorCode());
    files.push_back(file);
    if (Error error = writeAll(file, input))
      return error;
  }
  SmallString<0> image;
  if (Error error = linkThroughPipe(files, image))
    return error;
  if (Error error = checkImports(image))
    return error;
  return std::string(image);
}

} // namespace mlir::shoal
