# A folder with a CMakeLists.txt builds its own programs. Every other C++ file under tests/ becomes
# part of `compiler_tests`, with the compiler, the runtime and GoogleTest.
find_package(GTest REQUIRED)
include(GoogleTest)

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ingot_values GTest::gmock GTest::gtest_main)
  # GoogleTest's macros are slow to optimise.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} NO_PRETTY_VALUES
                       DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  file(GLOB_RECURSE own ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${own})
  add_subdirectory(${folder})
endforeach()

if(INGOT_BUILD_COMPILER AND sources)
  add_test_program(compiler_tests ${sources})
  target_link_libraries(compiler_tests PRIVATE ingot_compiler)
  target_precompile_headers(compiler_tests PRIVATE
    ${PROJECT_SOURCE_DIR}/compiler/ir/precompiled.h <gmock/gmock.h>)
  target_compile_options(compiler_tests PRIVATE -fpch-instantiate-templates)
endif()
