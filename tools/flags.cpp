#include "tools/flags.h"

#include <algorithm>
#include <cmath>

namespace ingot::tools {
namespace {

void addThreshold(CLI::App& app, const std::string& name, double& value, const std::string& help) {
  app.add_option(name, value, help)->capture_default_str()->check(nonNegative());
}

}  // namespace

CLI::Option* addList(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                     const std::string& help) {
  return app.add_option(name, values, help)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

CLI::Validator nonNegative() {
  const auto problem = [](const std::string& text) {
    double value = 0;
    const bool valid = CLI::detail::lexical_cast(text, value) && value >= 0 && std::isfinite(value);
    return valid ? "" : fmt::format("'{}' is not a number of 0 or more", text);
  };
  return {problem, ""};
}

void addParameterFlag(CLI::App& app, ProgramOptions& options) {
  addList(app, "--parameters", options.parameters, "A safetensors, GGUF or IRPA file of weights")
      ->type_name("[SCOPE=]FILE");
}

void addCallFlags(CLI::App& app, CallOptions& options) {
  app.add_option("--function", options.function, "Needed if there are several and none is main");
  addList(app, "--input", options.inputs, "Such as 2x2xf32=1,2,3,4 or @x.npy or 4xi8=@x.bin")
      ->type_name("[NAME=]VALUE");
}

void addResultFlags(CLI::App& app, ResultOptions& options) {
  addList(app, "--output", options.outputs,
          "For each result: @FILE saves, +FILE appends, - prints, nothing discards");
  addList(app, "--expected_output", options.expected, "For each result: a value, or (ignored)");
  app.add_option("--output_max_element_count", options.printedElements,
                 "The most elements to print of each tensor")
      ->capture_default_str();

  Tolerances& tolerances = options.tolerances;
  addThreshold(app, "--expected_f16_threshold", tolerances.f16, "Absolute tolerance for f16");
  addThreshold(app, "--expected_bf16_threshold", tolerances.bf16, "Absolute tolerance for bf16");
  addThreshold(app, "--expected_f32_threshold", tolerances.f32, "Absolute tolerance for f32");
  addThreshold(app, "--expected_f64_threshold", tolerances.f64, "Absolute tolerance for f64");
  addThreshold(app, "--expected_rtol", tolerances.rtol, "Relative tolerance");
  app.add_option_function<std::string>(
         "--equality_mode", [&](const std::string& mode) { tolerances.exact = mode == "exact"; },
         "With exact, floats must have the same bytes")
      ->check(CLI::IsMember({"approximate", "exact"}));
}

void useFlagConventions(CLI::App& app) {
  // A path may start with a slash on Windows too.
  app.allow_windows_style_options(false);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.footer("--flagfile=FILE reads more flags from a file, one on each line.");
}

std::optional<int> parseFlags(CLI::App& app, const std::vector<std::string>& arguments) {
  // CLI11 wants them last first, and would give `--name=` the next argument as its value.
  std::vector<std::string> split;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1)
      split.insert(split.end(), {argument.substr(0, argument.size() - 1), ""});
    else
      split.push_back(argument);
  }
  std::ranges::reverse(split);
  try {
    app.parse(split);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string command = app.get_name();
    for (const CLI::App* chosen : app.get_subcommands()) command += " " + chosen->get_name();
    fmt::print(stderr, "error: {}\nRun `{} --help` for the usage.\n", error.what(), command);
    return kWrongUsage;
  }
}

}  // namespace ingot::tools
