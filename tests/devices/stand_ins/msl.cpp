#include "tests/devices/stand_ins/msl.h"

#include <cctype>
#include <cstring>
#include <sstream>
#include <stdexcept>

namespace ingot::stand_in {
namespace {

constexpr size_t kNone = std::string::npos;

[[noreturn]] void refuse(const std::string& why) { throw std::runtime_error("error: " + why); }

bool isInName(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

size_t findWord(const std::string& text, const std::string& word, size_t at = 0) {
  for (; (at = text.find(word, at)) != kNone; ++at)
    if ((at == 0 || !isInName(text[at - 1])) && !isInName(text[at + word.size()])) break;
  return at;
}

bool hasWord(const std::string& text, const std::string& word) {
  return findWord(text, word) != kNone;
}

std::string withoutComments(const std::string& source) {
  std::istringstream lines(source);
  std::string text;
  for (std::string line; std::getline(lines, line);) text += line.substr(0, line.find("//")) + '\n';
  return text;
}

/// What stands between the first `[[` and `]]`, or nothing.
std::string attributeIn(const std::string& text) {
  const size_t start = text.find("[[");
  return start == kNone ? "" : text.substr(start + 2, text.find("]]", start) - start - 2);
}

unsigned numberIn(const std::string& attribute) {
  return std::stoul(attribute.substr(attribute.find('(') + 1));
}

/// The C++ for the value of one parameter.
std::string argumentFor(const std::string& parameter, MetalKernel& kernel) {
  const std::string attribute = attributeIn(parameter);
  if (attribute == "threadgroup_position_in_grid") return "stand_in::vectorOf(standInThread.group)";
  if (attribute == "threadgroups_per_grid") return "stand_in::vectorOf(standInThread.groups)";
  if (attribute == "thread_index_in_threadgroup") return "standInThread.index";
  if (!attribute.starts_with("buffer(")) refuse("unknown attribute in '" + parameter + "'");

  const bool onDevice = hasWord(parameter, "device");
  if (!onDevice && !hasWord(parameter, "constant"))
    refuse("no address space in '" + parameter + "'");
  const unsigned index = numberIn(attribute);
  if (index >= kMetalBuffers ||
      !kernel.writes.emplace(index, onDevice && !hasWord(parameter, "const")).second)
    refuse("the buffer index is taken or out of range in '" + parameter + "'");
  return "stand_in::Buffer{buffers[" + std::to_string(index) + "]}";
}

/// Reads the declaration whose `kernel` is at `at`, and returns the C++ of a function to call it.
std::string declare(const std::string& text, size_t at,
                    std::map<std::string, MetalKernel>& kernels) {
  const size_t before = text.find_last_of(";}", at);
  const size_t start = before == kNone ? 0 : before;
  const size_t afterType = findWord(text, "void", at) + 4;
  const size_t open = text.find('(', afterType);
  std::string name;
  std::istringstream(text.substr(afterType, open - afterType)) >> name;
  MetalKernel& kernel = kernels[name];

  const std::string attribute = attributeIn(text.substr(start, afterType - start));
  if (attribute.starts_with("max_total_threads_per_threadgroup("))
    kernel.maxThreads = numberIn(attribute);
  else if (!attribute.empty())
    refuse("unknown attribute '" + attribute + "'");

  const size_t close = text.rfind(')', text.find('{', open));
  std::istringstream parameters(text.substr(open + 1, close - open - 1));
  std::string arguments;
  for (std::string parameter; std::getline(parameters, parameter, ',');)
    arguments += (arguments.empty() ? "" : ", ") + argumentFor(parameter, kernel);
  return "extern \"C\" void standIn_" + name + "(void** buffers) { ::" + name + "(" + arguments +
         "); }\n";
}

}  // namespace

std::map<std::string, MetalKernel> compileMsl(const std::string& source) {
  std::string text = withoutComments(source);
  for (const char* word : {"double", "long long", "goto", "new", "virtual", "vertex", "fragment"})
    if (hasWord(text, word)) refuse("'" + std::string(word) + "' is not allowed here in Metal");

  std::map<std::string, MetalKernel> kernels;
  std::string entries;
  for (size_t at = 0; (at = findWord(text, "kernel", at)) != kNone; ++at)
    entries += declare(text, at, kernels);

  // As part of a pointer's type, the address space is nothing to the host.
  for (size_t at = 0; (at = findWord(text, "threadgroup", at)) != kNone; ++at)
    if (text[text.find_first_of("*[;", at)] == '*') text.erase(at, std::strlen("threadgroup"));

  std::string log;
  const auto code = CompiledSource::compile(text + entries, log);
  if (!code) throw std::runtime_error(log);
  for (auto& [name, kernel] : kernels) {
    kernel.code = code;
    kernel.entry = code->find<KernelEntry>("standIn_" + name);
  }
  return kernels;
}

}  // namespace ingot::stand_in
