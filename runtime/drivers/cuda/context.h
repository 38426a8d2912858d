// One GPU of NVIDIA or AMD, and the functions that reach it. CUDA and HIP differ only in how a
// device is described and made current.
#pragma once

#include <optional>

#include "runtime/drivers/cuda/compilers.h"
#include "runtime/drivers/gpu/backend.h"
#include "runtime/drivers/gpu/cleanup.h"

namespace ingot::runtime::gpu::cuda {

enum class Vendor : uint8_t { Nvidia, Amd };

class Context {
 public:
  Context(Vendor vendor, unsigned index);

  /// Makes the device current for a while. The caller's thread may have another of its own.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    ~Current();

   private:
    const Context& context_;
    bool entered_;
    /// HIP's device before.
    int earlier_ = 0;
  };

  /// `doing` completes "CUDA failed to".
  void check(Result result, const char* doing) const;

  /// Returns the bytes of dynamic shared memory that the function's launches must ask for.
  unsigned allowSharedMemory(Handle function, unsigned workgroupBytes) const;

  /// Leaves an object to `owner`.
  template <typename Type>
  Type keep(Type object, Result (*destroy)(Type), Cleanup& owner) const {
    owner.add([=, this] {
      const Current current(*this);
      destroy(object);
    });
    return object;
  }

  INGOT_SHARED_FUNCTIONS(INGOT_CUDA_POINTER)

  Properties properties;
  Compiler compiler;

 private:
  void findDevice(unsigned index);
  void openNvidia(unsigned index);
  void openAmd(unsigned index);

  INGOT_CUDA_FUNCTIONS(INGOT_CUDA_POINTER)
  INGOT_HIP_FUNCTIONS(INGOT_CUDA_POINTER)

  const Vendor vendor_;
  const char* const name_;
  int device_ = 0;
  Handle primary_ = nullptr;
  Cleanup cleanup_;
};

}  // namespace ingot::runtime::gpu::cuda
