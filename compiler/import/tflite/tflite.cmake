# Generates the reader of schema.fbs. Included from compiler/CMakeLists.txt.
set(tflite_reader ${INGOT_GENERATED}/compiler/import/tflite/schema_generated.h)
add_custom_command(
  OUTPUT ${tflite_reader}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums -o ${INGOT_GENERATED}/compiler/import/tflite
          ${CMAKE_CURRENT_LIST_DIR}/schema.fbs
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/schema.fbs)
target_sources(ingot_import PRIVATE ${tflite_reader})
