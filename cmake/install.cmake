# What `cmake --install` gives to other projects: the runtime's libraries and headers, found with
# `find_package(Ingot)` or pkg-config. The build folder can be found in the same way.
include(CMakePackageConfigHelpers)

foreach(kind shared static)
  set_target_properties(ingot_${kind} PROPERTIES
    EXPORT_NAME ${kind}
    INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
# A project in C links with the C compiler, which leaves these out.
target_link_libraries(ingot_static INTERFACE $<IF:$<PLATFORM_ID:Darwin>,c++,stdc++> m)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot)
set(libraries ingot_shared ingot_static)
export(TARGETS ${libraries} NAMESPACE Ingot:: FILE ${PROJECT_BINARY_DIR}/IngotTargets.cmake)
if(ZIG_TARGET)
  # It would need Zig's own C++ library.
  list(REMOVE_ITEM libraries ingot_static)
endif()
install(TARGETS ${libraries} EXPORT Ingot INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ingot TYPE INCLUDE)
install(EXPORT Ingot NAMESPACE Ingot:: FILE IngotTargets.cmake DESTINATION ${package})

configure_file(cmake/IngotConfig.cmake IngotConfig.cmake COPYONLY)
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/IngotConfig.cmake ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake
        DESTINATION ${package})

configure_file(cmake/ingot.pc.in ingot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
