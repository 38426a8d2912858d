# Cross-compiles with the Zig of PyPI's `ziglang`, for the system in the environment's ZIG_TARGET.
if(NOT ZIG_TARGET)
  set(ZIG_TARGET $ENV{ZIG_TARGET} CACHE STRING "Such as aarch64-macos.13.0 or x86_64-linux-gnu.2.28")
endif()
set(ZIG ${CMAKE_CURRENT_LIST_DIR}/../build/venv-zig/bin/python CACHE FILEPATH "A Python with ziglang")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
# Zig builds its C++ library for each set of flags that it links with. Identifying the compiler
# links, with these flags, and the other checks need not.
set(CMAKE_CXX_FLAGS_INIT "-O2 -g0")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${ZIG_TARGET})
if(ZIG_TARGET MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-22 CACHE FILEPATH "")
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()
set(CMAKE_C_COMPILER ${ZIG} -m ziglang cc -target ${ZIG_TARGET})
set(CMAKE_CXX_COMPILER ${ZIG} -m ziglang c++ -target ${ZIG_TARGET})
find_program(CMAKE_AR llvm-ar-22 REQUIRED)
find_program(CMAKE_RANLIB llvm-ranlib-22 REQUIRED)
