#include "Formats/Npy.h"
#include "Fuzz.h"

void shoal::runtime::fuzz(std::string_view bytes) {
  loadAsArgument(readNpy(asFile(bytes)));
}
