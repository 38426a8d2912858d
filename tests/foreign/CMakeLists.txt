add_executable(ingot-serve EXCLUDE_FROM_ALL serve.cpp)
target_link_libraries(ingot-serve PRIVATE ingot_runtime)

if(INGOT_BUILD_COMPILER)
  add_executable(foreign_tests EXCLUDE_FROM_ALL
    narrow_matmul_test.cpp ../compiler/small_programs.cpp ../fuzz/remote.cpp)
  target_link_libraries(foreign_tests PRIVATE ingot_compiler ingot_values GTest::gmock GTest::gtest_main)
  target_compile_definitions(foreign_tests PRIVATE INGOT_EMULATE="${CMAKE_CURRENT_SOURCE_DIR}/emulate")
endif()
