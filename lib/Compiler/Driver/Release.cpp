#include "shoal/Compiler/Compile.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

namespace mlir::shoal {

/// Code and constants are the same as in their files, from which the kernel
/// maps again whatever is touched later.
static int dropReadOnlyPages(dl_phdr_info *object, size_t, void *) {
  llvm::StringRef name = object->dlpi_name;
  if (!name.contains("libLLVM") && !name.contains("libMLIR"))
    return 0;
  uint64_t page = sysconf(_SC_PAGESIZE);
  for (const auto &segment :
       llvm::ArrayRef(object->dlpi_phdr, object->dlpi_phnum)) {
    uint64_t start = object->dlpi_addr + segment.p_vaddr;
    uint64_t begin = llvm::alignTo(start, page);
    uint64_t end = llvm::alignDown(start + segment.p_filesz, page);
    if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) && begin < end)
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives numbers.
      madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
  }
  return 0;
}

void releaseCompilerMemory() {
  malloc_trim(0);
  dl_iterate_phdr(dropReadOnlyPages, nullptr);
}

} // namespace mlir::shoal
