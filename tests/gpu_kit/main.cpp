// All the kit's programs that need the compiler, as one file so that LLVM is there only once. The
// name that it is started by chooses among them.
#include <filesystem>

#include <gtest/gtest.h>

#include "tests/fuzz/campaign.h"
#include "tests/gpu_kit/timing.h"
#include "tools/command_line.h"
#include "tools/flagfile.h"

int main(int argc, char** argv) {
  using namespace ingot;
  const std::string name = std::filesystem::path(argv[0]).filename();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    if (name == "ingot") return tools::ingotMain(tools::expandFlagfiles(arguments));
    if (name == "ingot-fuzz") return fuzz::runCampaign({argv, argv + argc});
    if (name == "ingot-time") return kit::timeWorkload(arguments) ? 0 : 1;
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
