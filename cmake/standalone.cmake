# A program for other machines, from the objects that follow its name. It has the parts of LLVM and
# MLIR that it uses inside it, and looks for its other libraries in ../lib.
function(add_standalone name)
  get_directory_property(llvm DIRECTORY ${PROJECT_SOURCE_DIR}/compiler DEFINITION LLVM_LIBRARY_DIR)
  file(GLOB archives ${llvm}/libMLIR*.a ${llvm}/libLLVM*.a)
  get_target_property(libraries ingot_compiler LINK_LIBRARIES)
  list(REMOVE_ITEM libraries MLIR LLVM)

  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  add_dependencies(${name} ingot_compiler)
  # lld takes archives in any order.
  target_link_libraries(${name} PRIVATE
    $<TARGET_FILE:ingot_compiler> ingot_values ${libraries} ${archives} z zstd)
  if(APPLE)
    set(options -dead_strip,-dead_strip_dylibs,-x)
    set(origin @loader_path)
  else()
    set(options --as-needed,--gc-sections,--strip-all,--disable-new-dtags)
    set(origin $ORIGIN)
  endif()
  target_link_options(${name} PRIVATE LINKER:${options})
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${origin}/../lib)
endfunction()

# The program for a wheel.
add_standalone(ingot-standalone $<TARGET_OBJECTS:ingot>)
