#include "tests/fuzz/campaign.h"

int main(int argc, char** argv) { return ingot::fuzz::runCampaign({argv, argv + argc}); }
