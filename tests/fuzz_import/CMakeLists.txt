# libFuzzer targets for the importers, which are only built when asked for: see runtime.mk. The
# files that read a format are built once more with coverage and ASan. The rest of the compiler is
# used as it is, with its assertions.
if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

file(GLOB_RECURSE importers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/compiler/import/*.cpp)
list(FILTER importers INCLUDE REGEX
     "/import/(mlir|onnx|iree|tflite)/|/(syntax|front_ends?|call|operands|structure|tosa)\\.cpp$")
add_library(watched_importers OBJECT EXCLUDE_FROM_ALL ${importers})
set_target_properties(watched_importers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(watched_importers PRIVATE -fsanitize=address,fuzzer-no-link
                       -fno-sanitize-coverage=trace-cmp,indirect-calls -O0 -Xclang -fno-validate-pch)

add_library(import_trial OBJECT EXCLUDE_FROM_ALL import_trial.cpp)
target_compile_options(import_trial PRIVATE -O1)
foreach(library watched_importers import_trial)
  target_link_libraries(${library} PUBLIC ingot_compiler ingot_runtime)
  target_precompile_headers(${library} REUSE_FROM ingot_ir)
endforeach()

foreach(format mlir onnx tflite)
  add_executable(${format}_fuzzer EXCLUDE_FROM_ALL ${format}_fuzzer.cpp)
  target_link_libraries(${format}_fuzzer PRIVATE import_trial watched_importers
                        -fsanitize=address,fuzzer)
endforeach()
