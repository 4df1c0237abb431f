shoal_add_layer(Support FILES lib/Support/* include/shoal/Support/* include/shoal/Runtime/Error.h)
set_source_files_properties(RunTool.cpp PROPERTIES
  COMPILE_DEFINITIONS SHOAL_VERSION="${PROJECT_VERSION}")
