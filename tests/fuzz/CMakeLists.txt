if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

# A library, so that its flags are the compiler's and the precompiled header fits.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(fuzzer OBJECT ${sources})
target_link_libraries(fuzzer PUBLIC ingot_compiler ingot_values)
target_precompile_headers(fuzzer REUSE_FROM ingot_ir)
target_compile_options(fuzzer PRIVATE -O1)

set_source_files_properties(remote.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_EMULATE="${PROJECT_SOURCE_DIR}/tests/foreign/emulate")

add_executable(ingot-fuzz main.cpp)
target_link_libraries(ingot-fuzz PRIVATE fuzzer)
foreach(seed 1 101 201 301)
  add_test(NAME Fuzzer.RandomProgramsMatchTheReference/${seed}
           COMMAND ingot-fuzz --seed=${seed} --count=100)
endforeach()
