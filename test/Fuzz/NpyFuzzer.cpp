#include "Fuzz.h"
#include "Runtime/Formats/Npy.h"

void shoal::runtime::fuzz(std::string_view bytes) {
  loadAsArgument(readNpy(asFile(bytes)));
}
