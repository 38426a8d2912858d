// The kernels of tests/runtime/module_writer.cpp, for CUDA and HIP. They take their parameters by
// value, as those of format 1 do.
struct Parameters { unsigned tasks, width, statusBase, length; };
typedef long long i64;
#if defined(__HIPCC_RTC__) || defined(__builtin_amdgcn_mfma_f32_16x16x16f16)
#define __shfl_xor_sync(lanes, value, mask) __shfl_xor(value, mask)
#endif

extern "C" __global__ void add(Parameters p, unsigned*, const i64* x, const i64* y, i64* z) {
  const unsigned task = blockIdx.y * p.width + blockIdx.x;
  if (task < p.tasks) z[task] = x[task] + y[task];
}

extern "C" __global__ void reverse(Parameters p, unsigned*, const i64* x, i64* z) {
  const unsigned task = blockIdx.y * p.width + blockIdx.x;
  if (task < p.tasks) z[task] = x[p.length - 1 - task];
}

extern "C" __global__ void gather(Parameters p, unsigned* status, const i64* x, const i64* y,
                                  i64* z) {
  const unsigned task = blockIdx.y * p.width + blockIdx.x;
  if (task >= p.tasks) return;
  if (y[task] < 0 || y[task] >= p.length)
    atomicMax(status, p.statusBase - 1);
  else
    z[task] = x[y[task]];
}

__device__ i64 shuffle(i64 value, int mask) {
  const unsigned low = __shfl_xor_sync(~0u, static_cast<unsigned>(value), mask);
  const unsigned high = __shfl_xor_sync(~0u, static_cast<unsigned>(value >> 32), mask);
  return static_cast<unsigned long long>(high) << 32 | low;
}

extern "C" __global__ void __launch_bounds__(64) total(Parameters p, unsigned*, const i64* x,
                                                       i64* z) {
  __shared__ i64 parts[2];
  const unsigned task = blockIdx.y * p.width + blockIdx.x;
  i64 sum = 0;
  for (unsigned i = threadIdx.x; i < p.length; i += 64) sum += x[i];
  for (int mask = 16; mask > 0; mask /= 2) sum += shuffle(sum, mask);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0 && task < p.tasks) z[task] = parts[0] + parts[1];
}
