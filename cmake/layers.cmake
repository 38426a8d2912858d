# add_layer(NAME FOLDER [USES LAYER...]) makes the target ingot_NAME, a part of ingot_compiler. Its
# build fails if a file includes a header of a layer that it does not use. `format` is below all.
set(folders_of_runtime runtime)

function(add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" USES)
  set(root ${PROJECT_SOURCE_DIR}/${folder})
  if(folder STREQUAL compiler)
    file(GLOB files CONFIGURE_DEPENDS ${root}/*.cpp ${root}/*.h)
  else()
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${root}/*.cpp ${root}/*.h)
  endif()
  set(allowed format ${folder})
  foreach(used IN LISTS arg_USES)
    list(APPEND allowed ${folders_of_${used}})
  endforeach()
  set(folders_of_${name} ${allowed} PARENT_SCOPE)

  set(checked ${CMAKE_CURRENT_BINARY_DIR}/${name}.checked)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake)
  add_custom_command(
    OUTPUT ${checked}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${allowed}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${checked}
    DEPENDS ${files} ${script}
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)

  add_library(ingot_${name} OBJECT ${files} ${checked})
  target_include_directories(ingot_${name} SYSTEM PRIVATE ${LLVM_INCLUDE_DIR})
  target_link_libraries(ingot_${name} PRIVATE ingot_format)
  # The compiler's time goes to LLVM, so its own code is optimised for a quick build.
  target_compile_options(ingot_${name} PRIVATE -O1 -fpch-instantiate-templates)
  if(name STREQUAL ir)
    target_precompile_headers(ingot_ir PRIVATE ${PROJECT_SOURCE_DIR}/compiler/ir/precompiled.h)
  else()
    target_precompile_headers(ingot_${name} REUSE_FROM ingot_ir)
  endif()
  target_sources(ingot_compiler PRIVATE $<TARGET_OBJECTS:ingot_${name}>)
endfunction()
