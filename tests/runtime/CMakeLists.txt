# The runtime's tests, which need no compiler.
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
list(FILTER tests EXCLUDE REGEX allocation_test)
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*_fuzzer.cpp)
include_directories(${PROJECT_SOURCE_DIR}/include)

add_library(module_writer STATIC module_writer.cpp)
target_link_libraries(module_writer PUBLIC ingot_runtime)
target_compile_options(module_writer PRIVATE -O0)

find_program(GLSLANG glslangValidator REQUIRED)
set(glsl ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.comp)
foreach(kernel add reverse gather total)
  add_custom_command(OUTPUT ${kernel}.spv DEPENDS ${glsl}
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.1 -DKERNEL_${kernel} -e ${kernel}
            --source-entrypoint main -o ${kernel}.spv ${glsl})
  list(APPEND shaders ${kernel}.spv)
endforeach()
add_custom_target(test_shaders DEPENDS ${shaders})
add_dependencies(module_writer test_shaders)

add_test_program(runtime_tests ${tests})
# For the GPU kit, which brings its libraries along.
set_target_properties(runtime_tests PROPERTIES BUILD_RPATH $ORIGIN/../lib)
target_link_options(runtime_tests PRIVATE LINKER:--disable-new-dtags)
add_test_program(allocation_tests allocation_test.cpp)
add_executable(runtime_overhead EXCLUDE_FROM_ALL overhead.cpp)
foreach(program runtime_tests allocation_tests runtime_overhead)
  target_link_libraries(${program} PRIVATE module_writer)
endforeach()

# Builds the runtime once more with `flags`, as runtime_<name>, and its tests as
# runtime_tests_<name>. These are only built when asked for: see runtime.mk.
function(add_sanitized name)
  set(sources module_writer.cpp)
  foreach(library ingot_format ingot_runtime ingot_values)
    get_target_property(own ${library} SOURCES)
    list(APPEND sources ${own})
  endforeach()
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  add_library(runtime_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  add_dependencies(runtime_${name} ingot_format test_shaders)
  target_include_directories(runtime_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(runtime_${name} SYSTEM PUBLIC ${INGOT_GENERATED})
  target_link_libraries(runtime_${name} PUBLIC fmt::fmt ${XXHASH_LIBRARY})
  target_compile_definitions(runtime_${name} PRIVATE INGOT_VERSION="${PROJECT_VERSION}"
                             ${INGOT_DRIVER_FLAGS})
  target_compile_options(runtime_${name} PUBLIC ${ARGN} -O0 -gline-tables-only)
  target_link_options(runtime_${name} PUBLIC ${ARGN})

  add_executable(runtime_tests_${name} EXCLUDE_FROM_ALL ${tests})
  target_link_libraries(runtime_tests_${name} PRIVATE runtime_${name} GTest::gtest_main)
  set_target_properties(runtime_${name} runtime_tests_${name} PROPERTIES
    EXPORT_COMPILE_COMMANDS OFF)
endfunction()

find_package(fmt REQUIRED)
add_sanitized(tsan -fsanitize=thread)
# The check of function types reads the bytes before a function, and a module's code has none.
add_sanitized(asan -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function
              -fno-sanitize-recover=all)

foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE runtime_asan -fsanitize=fuzzer)
endforeach()
