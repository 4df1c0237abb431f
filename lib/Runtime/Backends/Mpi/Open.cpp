/// \file
/// Chooses an MPI library, and the binding for it.

#include "Runtime/Backends/Mpi/Binding.h"
#include "Support/Environment.h"

#include "shoal/Runtime/Error.h"

#include <algorithm>
#include <dlfcn.h>
#include <vector>

namespace shoal::runtime {

static void *openLibrary() {
  // Debian has a name of its own for MPICH. The last is that of the others that
  // share its binary interface.
  std::vector<std::string> files = {"libmpi.so.40", "libmpich.so.12",
                                    "libmpi.so.12"};
  for (const std::string &file : files)
    if (void *loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD))
      return loaded;

  if (std::string chosen = readVariable("SHOAL_MPI"); !chosen.empty())
    files = {chosen};
  else if (!readVariable("OMPI_COMM_WORLD_SIZE").empty())
    files.resize(1);
  else if (!readVariable("PMI_SIZE").empty())
    std::ranges::rotate(files, files.begin() + 1);

  std::string reason;
  for (const std::string &file : files) {
    if (void *opened = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL))
      return opened;
    if (reason.empty()) // NOLINTNEXTLINE(concurrency-mt-unsafe): per thread
      reason = dlerror();
  }
  fail("cannot open an MPI library (", reason,
       "); install Open MPI or MPICH and put its folder on LD_LIBRARY_PATH, or "
       "set SHOAL_MPI to the library's path");
}

std::unique_ptr<Binding> openMpi() {
  void *library = openLibrary();
  if (!dlsym(library, "MPI_Init_thread"))
    fail("expected SHOAL_MPI to name an MPI library, but '",
         readVariable("SHOAL_MPI"), "' does not define MPI_Init_thread");
  bool isOpenMpi = dlsym(library, "ompi_mpi_comm_world") != nullptr;
#ifdef SHOAL_HAS_OPENMPI
  if (isOpenMpi)
    return bindOpenMpi(library);
#endif
#ifdef SHOAL_HAS_MPICH
  if (!isOpenMpi)
    return bindMpich(library);
#endif
  fail("this build of Shoal cannot use ", isOpenMpi ? "Open MPI" : "MPICH",
       "; install its headers (", isOpenMpi ? "libopenmpi-dev" : "libmpich-dev",
       " on Debian) and build Shoal again");
}

} // namespace shoal::runtime
