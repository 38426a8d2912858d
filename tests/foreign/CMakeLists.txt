add_executable(ingot-serve EXCLUDE_FROM_ALL serve.cpp)
target_link_libraries(ingot-serve PRIVATE ingot_runtime)

if(INGOT_BUILD_COMPILER)
  add_executable(foreign_tests EXCLUDE_FROM_ALL
    narrow_matmul_test.cpp signalling_nan_test.cpp ../compiler/small_programs.cpp ../fuzz/remote.cpp)
  target_link_libraries(foreign_tests PRIVATE ingot_compiler ingot_values GTest::gmock GTest::gtest_main)
  target_compile_definitions(foreign_tests PRIVATE INGOT_EMULATE="${CMAKE_CURRENT_SOURCE_DIR}/emulate")
endif()

if(WIN32)
  # Those of the runtime's tests that need no GPU, with the source of Debian's GoogleTest.
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  file(GLOB tests CONFIGURE_DEPENDS ../runtime/*_test.cpp)
  list(FILTER tests EXCLUDE REGEX "/(allocation|gpu|stand_in)_test")
  add_executable(runtime_tests EXCLUDE_FROM_ALL ${tests} ../runtime/module_writer.cpp)
  target_include_directories(runtime_tests PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(runtime_tests PRIVATE ingot_values gmock gtest_main)
  target_compile_options(runtime_tests PRIVATE -O0)

  add_executable(classify EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/classify.c)
  target_link_libraries(classify PRIVATE ingot_shared)
endif()
