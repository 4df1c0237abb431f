# Run with `cmake -P`. Fails if a file of a layer includes a header, below ROOT, that its layer
# may not use. A layer may also own headers below GENERATED.
# The file LAYERS calls `declare_layer` for each layer.

cmake_minimum_required(VERSION 3.25)

macro(declare_layer name usable files)
  set(usable_by_${name} "${usable}")
  foreach(file ${files})
    set(layer_of_${file} ${name})
    list(APPEND all_files ${file})
  endforeach()
endmacro()
include(${LAYERS})

foreach(file ${all_files})
  set(layer ${layer_of_${file}})
  cmake_path(GET file PARENT_PATH folder)
  file(STRINGS ${file} names REGEX "^ *# *include *[\"<]")
  list(TRANSFORM names REPLACE "^[^\"<]*[\"<]([^\">]+).*" "\\1")
  foreach(name ${names})
    foreach(base ${folder} ${ROOT}/include ${ROOT}/lib ${GENERATED})
      cmake_path(SET header NORMALIZE ${base}/${name})
      if(NOT EXISTS ${header} OR IS_DIRECTORY ${header} OR
         (base STREQUAL GENERATED AND NOT DEFINED layer_of_${header}))
        continue()
      elseif(NOT DEFINED layer_of_${header})
        message(SEND_ERROR "${file} includes ${name}, which is in no layer")
      elseif(NOT layer_of_${header} IN_LIST usable_by_${layer})
        message(SEND_ERROR "${file} includes ${name}, "
                           "but the layer ${layer} may not use the layer ${layer_of_${header}}")
      endif()
      break()
    endforeach()
  endforeach()
endforeach()
