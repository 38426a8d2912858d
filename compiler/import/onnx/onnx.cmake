# Generates the classes of the .proto files. Included from compiler/CMakeLists.txt.
# Since version 22 it needs Abseil, which only its own package file knows. Debian has no such file.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED GLOBAL)
endif()

foreach(name model text_model)
  set(onnx_proto ${CMAKE_CURRENT_LIST_DIR}/${name}.proto)
  set(onnx_classes ${INGOT_GENERATED}/compiler/import/onnx/${name}.pb)
  add_custom_command(
    OUTPUT ${onnx_classes}.cc ${onnx_classes}.h
    COMMAND protobuf::protoc --cpp_out=${INGOT_GENERATED} -I ${PROJECT_SOURCE_DIR} ${onnx_proto}
    DEPENDS ${onnx_proto})
  target_sources(ingot_import PRIVATE ${onnx_classes}.cc ${onnx_classes}.h)
endforeach()
target_link_libraries(ingot_compiler PRIVATE protobuf::libprotobuf)
