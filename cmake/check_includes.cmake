# A script. Fails if one of FILES includes a header of the project from outside the folders ALLOWED.
cmake_minimum_required(VERSION 3.25)
foreach(file IN LISTS FILES)
  file(STRINGS ${file} lines REGEX "^#include \"")
  foreach(line IN LISTS lines)
    # The folders within `compiler` are layers of their own.
    string(REGEX REPLACE "^#include \"(compiler/[^/]+|[^/]+)/.*" "\\1" folder "${line}")
    if(NOT folder IN_LIST ALLOWED)
      message(SEND_ERROR "${file}: ${line} reaches into a layer that this one may not use")
    endif()
  endforeach()
endforeach()
