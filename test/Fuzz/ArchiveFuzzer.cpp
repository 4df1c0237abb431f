/// \file
/// For `.npz` files and indexes. Each shard that an index names is the index.

#include "Fuzz.h"
#include "Runtime/Formats/Archive.h"

void shoal::runtime::fuzz(std::string_view bytes) {
  Archive archive(asFile(bytes));
  for (const std::string &key : archive.keys())
    loadAsArgument(archive.read(key));
}
