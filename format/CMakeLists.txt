set(schema ${CMAKE_CURRENT_SOURCE_DIR}/module.fbs)
add_custom_command(
  OUTPUT ${INGOT_GENERATED}/format/module_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          -o ${INGOT_GENERATED}/format ${schema}
  DEPENDS ${schema})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_format STATIC ${sources} ${INGOT_GENERATED}/format/module_generated.h)
target_include_directories(ingot_format PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(ingot_format SYSTEM PUBLIC ${INGOT_GENERATED})
target_link_libraries(ingot_format PUBLIC fmt::fmt ${XXHASH_LIBRARY})
