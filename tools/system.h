// What the `ingot` program asks of the operating system, beyond runtime/system.h.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace ingot::tools {

/// For a new file: all may read and write it, less the process's umask.
inline constexpr int kFileMode = 0666;

/// From now on a crash or an interruption ends the process with a message and a failing status,
/// and leaves no partial file. Files and standard streams are binary.
void prepareProcess();

/// Runs `work` in a process of its own, where the system can fork. Nothing if that crashed.
std::optional<bool> runApart(const std::function<bool()>& work);

/// Waits until no other process has the file's lock, and holds it until the file is closed.
bool lockFile(int descriptor);

/// Loads a shared library for good. Null if it lacks the function.
void* functionIn(const std::filesystem::path& library, const char* name);

/// `*` stands for any text, and `?` for any character.
bool matchesWildcards(const std::string& pattern, const std::string& text);

/// Of the last level of the processor's caches, or 0 if that is not known.
size_t cacheBytes();

}  // namespace ingot::tools
