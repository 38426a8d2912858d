if(NOT INGOT_BUILD_COMPILER)
  return()
endif()

add_library(gpu_kit OBJECT main.cpp timing.cpp workloads.cpp)
target_link_libraries(gpu_kit PUBLIC ingot_compiler GTest::gtest)
target_precompile_headers(gpu_kit REUSE_FROM ingot_ir)
target_compile_options(gpu_kit PRIVATE -O1)

set(gpu_tests "/codegen/(gpu|matrix_units|primitives)_test|/small_programs")
add_standalone(ingot-kit $<TARGET_OBJECTS:gpu_kit> $<TARGET_OBJECTS:fuzzer>
  "$<FILTER:$<TARGET_OBJECTS:ingot>,EXCLUDE,/main.cpp>"
  "$<FILTER:$<TARGET_OBJECTS:compiler_tests>,INCLUDE,${gpu_tests}>")
target_link_libraries(ingot-kit PRIVATE GTest::gmock)
