// Tries one random program after another, and shrinks those that fail.
#pragma once

#include <span>

namespace ingot::fuzz {

/// Takes the command line of `ingot-fuzz`, and returns its exit status.
int runCampaign(std::span<char*> arguments);

}  // namespace ingot::fuzz
