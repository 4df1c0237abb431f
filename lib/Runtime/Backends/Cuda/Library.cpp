#include "Runtime/Backends/Cuda/Library.h"

#include "shoal/Runtime/Error.h"

#include <dlfcn.h>

namespace shoal::runtime {

Library::Library(const char *file, const char *remedy)
    : file(file), remedy(remedy), handle(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (!handle) // NOLINTNEXTLINE(concurrency-mt-unsafe): per thread in glibc
    fail("cannot open ", file, " (", dlerror(), "); ", remedy);
}

void *Library::find(const char *symbol) const {
  void *address = dlsym(handle, symbol);
  if (!address)
    fail("expected ", file, " to define ", symbol, ", but it does not; ",
         remedy);
  return address;
}

void Library::failVersion(const std::string &expected,
                          const std::string &found) const {
  fail("expected ", expected, ", but ", file, " is version ", found, "; ",
       remedy);
}

} // namespace shoal::runtime
