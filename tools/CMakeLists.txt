# Value syntax, .npy files and comparison, which need no compiler.
file(GLOB value_sources CONFIGURE_DEPENDS values/*.cpp)
add_library(ingot_values STATIC)
target_link_libraries(ingot_values PUBLIC ingot_runtime)
if(INGOT_BUILD_COMPILER)
  find_library(MINIZIP_LIBRARY minizip REQUIRED)
  target_link_libraries(ingot_values PRIVATE ${MINIZIP_LIBRARY})
else()
  # The small `ingot` needs no library that its target may lack.
  list(FILTER value_sources EXCLUDE REGEX "/npz.cpp$")
endif()
target_sources(ingot_values PRIVATE ${value_sources})

file(GLOB sources CONFIGURE_DEPENDS *.cpp compat/*.cpp)
add_executable(ingot)
if(INGOT_BUILD_COMPILER)
  list(FILTER sources EXCLUDE REGEX "/without_compiler.cpp$")
  target_link_libraries(ingot PRIVATE ingot_compiler)
else()
  list(FILTER sources EXCLUDE REGEX "/tools/verify.cpp$")
endif()
target_sources(ingot PRIVATE ${sources})
target_link_libraries(ingot PRIVATE ingot_values CLI11::CLI11)
target_compile_definitions(ingot PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and CLI11 and JSON are slow to optimise.
target_compile_options(ingot PRIVATE -O1)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect_page.html)
file(READ inspect_page.html page)
file(CONFIGURE OUTPUT ${INGOT_GENERATED}/tools/inspect_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

# The links are relative, so that the build folder can move.
set(compat ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/compat)
file(MAKE_DIRECTORY ${compat})
foreach(tool iree-compile iree-run-module iree-benchmark-module iree-check-module)
  file(CREATE_LINK ../ingot ${compat}/${tool} SYMBOLIC)
endforeach()

set_target_properties(ingot PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ingot)
# In a folder of their own and so off PATH, where they never shadow a real IREE.
install(DIRECTORY ${compat} TYPE BIN)
