// Keeps a command from writing over a file that it reads, under whatever name or link.
#pragma once

#include <filesystem>
#include <string>

namespace ingot::runtime {

/// From now on the process remembers its input files. A program that only embeds the runtime never
/// calls this, and remembers none.
void protectInputFiles();

/// mapFile calls this for every file that it opens.
void noteInputFile(int descriptor, const std::string& name);
/// For a file that will be read later. A path that leads to no file is ignored.
void noteInputFile(const std::filesystem::path& path);

/// Fails if `output` leads to an input file. Call it before writing to any path that a user chose.
/// `-` is standard output.
void refuseToOverwriteInput(const std::filesystem::path& output);

}  // namespace ingot::runtime
