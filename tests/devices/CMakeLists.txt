# What stands in for GPUs in the tests. None of it is installed.
set(folder ${PROJECT_BINARY_DIR}/stand-ins)
add_custom_target(stand_ins)

# Everything in them runs once for each call of an API, except the scheduler of threads.
add_library(stand_in_kernels OBJECT stand_ins/compiled_source.cpp stand_ins/memory.cpp
            stand_ins/workgroup.cpp)
target_compile_definitions(stand_in_kernels PRIVATE INGOT_CXX="${CMAKE_CXX_COMPILER}")
# The checked longjmp refuses to jump between stacks.
set_source_files_properties(stand_ins/workgroup.cpp PROPERTIES COMPILE_OPTIONS "-O2;-U_FORTIFY_SOURCE")

foreach(api vulkan metal cuda hip)
  string(REPLACE hip cuda source ${api})
  add_library(${api}_stand_in MODULE stand_ins/${source}.cpp)
  set_target_properties(${api}_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(stand_ins ${api}_stand_in)
endforeach()
target_sources(metal_stand_in PRIVATE stand_ins/objc.cpp stand_ins/msl.cpp)
target_link_libraries(metal_stand_in PRIVATE stand_in_kernels)
foreach(target cuda_stand_in hip_stand_in)
  target_sources(${target} PRIVATE stand_ins/compiler.cpp)
  target_link_libraries(${target} PRIVATE stand_in_kernels)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic)
endforeach()
target_compile_definitions(hip_stand_in PRIVATE STAND_IN_HIP)
foreach(target stand_in_kernels vulkan_stand_in metal_stand_in cuda_stand_in hip_stand_in)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endforeach()

file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/stand_ins stand_ins/include/*)
foreach(file ${headers} vulkan.json)
  configure_file(stand_ins/${file} ${folder}/${file} COPYONLY)
endforeach()
