#include "shoal/Compiler/Source.h"
#include "shoal/Dialect/Shoal/Shoal.h"
#include "shoal/Runtime/Error.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/thread.h"

#include <csignal>

namespace mlir::shoal {

/// Leaves room for the brackets of types and attributes in the deepest region.
constexpr int maxBrackets = 2 * maxNesting;

/// The parser recurses at each bracket, so this has to be checked before it.
static void checkBrackets(StringRef text, StringRef name) {
  int depth = 0, angles = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at)
        at += text[at] == '\\';
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find('\n', at), text.size());
    } else if (text.substr(at).starts_with("->") ||
               text.substr(at).starts_with("<=")) {
      ++at;
    } else {
      depth += StringRef("([{").contains(c) - StringRef(")]}").contains(c);
      depth = std::max(depth, 0);
      angles = std::max(angles + (c == '<') - (c == '>'), 0);
    }
    if (depth + angles > maxBrackets) {
      StringRef before = text.take_front(at);
      runtime::fail(name.str(), ":", before.count('\n') + 1, ":",
                    at - before.rfind('\n'),
                    ": expected brackets nested at "
                    "most ",
                    maxBrackets, " deep, but got more");
    }
  }
}

std::unique_ptr<llvm::MemoryBuffer> readSource(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    runtime::fail("cannot read ", path, ": ", file.getError().message());
  return prepareSource(std::move(*file));
}

std::unique_ptr<llvm::MemoryBuffer>
decodeText(std::unique_ptr<llvm::MemoryBuffer> source) {
  StringRef text = source->getBuffer(), name = source->getBufferIdentifier();
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (text.consume_front("\xEF\xBB\xBF"))
    source = llvm::MemoryBuffer::getMemBufferCopy(text, name);
  else if (llvm::hasUTF16ByteOrderMark(bytes) &&
           llvm::convertUTF16ToUTF8String(bytes, converted))
    source = llvm::MemoryBuffer::getMemBufferCopy(converted, name);
  return source;
}

std::unique_ptr<llvm::MemoryBuffer>
prepareSource(std::unique_ptr<llvm::MemoryBuffer> source) {
  if (isBytecode(*source))
    return source;

  StringRef text = source->getBuffer(), name = source->getBufferIdentifier();
  if (text.starts_with("\x89SHOAL"))
    runtime::fail(
        name.str(),
        ": expected MLIR, but got a compiled file, which shoal-exec runs");
  source = decodeText(std::move(source));
  checkBrackets(source->getBuffer(), source->getBufferIdentifier());
  return source;
}

void runOnLargeStack(function_ref<void()> work) {
  llvm::thread(std::optional<unsigned>(512U << 20), [&] {
    // If even this stack overflows, a tool's handler needs room to say so.
    std::vector<char> spare(1 << 16);
    stack_t stack = {spare.data(), 0, spare.size()};
    sigaltstack(&stack, nullptr);
    work();
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
  }).join();
}

} // namespace mlir::shoal
