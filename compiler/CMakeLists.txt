find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

function(generate_dialect_file name generator)
  set(output ${INGOT_GENERATED}/compiler/ir/${name}.inc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${MLIR_TBLGEN} --gen-${generator} -I ${LLVM_INCLUDE_DIR} --write-if-changed
            ${CMAKE_CURRENT_SOURCE_DIR}/ir/ops.td -o ${output}
    DEPENDS ir/ops.td)
  set(generated ${generated} ${output} PARENT_SCOPE)
endfunction()
set(names dialect enums types attributes ops)
set(generators dialect enum typedef attrdef op)
foreach(name generator IN ZIP_LISTS names generators)
  generate_dialect_file(${name}.h ${generator}-decls)
  generate_dialect_file(${name}.cpp ${generator}-defs)
endforeach()

add_library(ingot_compiler STATIC)
target_include_directories(ingot_compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIR})
target_link_libraries(ingot_compiler PUBLIC ingot_format MLIR LLVM PRIVATE ingot_runtime)

# The layers, from the bottom up. Each may include those that it USES, and all that they may.
include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)
add_layer(ir compiler/ir)
add_layer(target compiler/target USES ir)
add_layer(reference reference USES ir)
add_layer(builder compiler/builder USES reference)
add_layer(import compiler/import USES builder runtime)
add_layer(optimize compiler/optimize USES builder target)
add_layer(plan compiler/plan USES optimize)
add_layer(codegen compiler/codegen USES plan)
add_layer(package compiler/package USES codegen)
add_layer(pipeline compiler USES import package)
add_layer(diagnose compiler/diagnose USES pipeline)
target_sources(ingot_ir PRIVATE ${generated})
set_source_files_properties(pipeline.cpp diagnose/fault_report.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")

# The importers and the GPU generator only glue calls together and are not optimised, which the
# precompiled header need not match.
file(GLOB_RECURSE glue CONFIGURE_DEPENDS import/*.cpp codegen/gpu/*.cpp)
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS "-O0;-Xclang;-fno-validate-pch")

include(import/onnx/onnx.cmake)
include(import/tflite/tflite.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/standalone.cmake)
