# The npm package, in web/package of the build folder. Its JavaScript calls the C API of ingot.wasm.
add_executable(ingot-web)
target_sources(ingot-web PRIVATE $<TARGET_OBJECTS:ingot_runtime> $<TARGET_OBJECTS:ingot_format>)
set(exports malloc free ingot_error_message ingot_error_free ingot_type_name
  ingot_module_load_memory ingot_module_function_count ingot_module_find_function
  ingot_module_signature ingot_instance_create ingot_instance_device ingot_call
  ingot_instance_seed ingot_result_tensor ingot_result_free)
list(TRANSFORM exports PREPEND _)
list(JOIN exports , exports)
# At -O1 the link leaves out Binaryen, of which conda-forge pairs a wrong version with Emscripten.
target_link_options(ingot-web PRIVATE -O1 -g0 -sASSERTIONS=0 --no-entry -sEXPORTED_FUNCTIONS=${exports} -sSTACK_SIZE=1MB
  -sALLOW_MEMORY_GROWTH -sALLOW_TABLE_GROWTH -sERROR_ON_UNDEFINED_SYMBOLS=0 -Wno-js-compiler)
set_target_properties(ingot-web PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ingot SUFFIX .wasm
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/package/src)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/* demo/*)
foreach(file IN LISTS files)
  configure_file(${file} package/${file} COPYONLY)
endforeach()
configure_file(package.json package/package.json @ONLY)
configure_file(${PROJECT_SOURCE_DIR}/LICENSE package/LICENSE COPYONLY)
