// The driver that runs native kernels on the host's own cores.
#pragma once

#include "runtime/driver.h"

namespace ingot::runtime {

/// Callers that ask for the same number of threads share one device, and so one thread pool.
std::shared_ptr<Device> openCpuDevice(unsigned threads);

}  // namespace ingot::runtime
