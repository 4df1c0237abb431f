/// \file
/// Shoal's dialects and passes as a plugin for a stock `mlir-opt`.

#include "shoal/Compiler/Registration.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Shoal", SHOAL_VERSION,
          [](mlir::DialectRegistry *registry) {
            mlir::shoal::registerDialects(*registry);
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Shoal", SHOAL_VERSION,
          mlir::shoal::registerPasses};
}
