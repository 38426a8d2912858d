// Ingot's runtime: loads compiled modules and calls their functions. Link with -lingot.
//
// Errors. A function that can fail returns NULL on success, and otherwise an error that the caller
// frees. After a failure, every handle that it was to create is NULL.
//
// Ownership. The caller frees each handle once, in any order: a handle keeps alive what it needs.
// Freeing NULL does nothing. Strings and arrays that are passed in are not kept, unless stated.
//
// Threads. Any number of threads may use a handle at once, except that nothing else may use it
// during its `free` or while it is changed, as by `ingot_parameters_add_file`.
//
// Trust. A module holds native code. Load only those that you would run as programs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Such as "0.1.0".
const char* ingot_version(void);

// ---- Errors

typedef struct ingot_error ingot_error;

/// Text for the user, valid until the error is freed.
const char* ingot_error_message(const ingot_error* error);
void ingot_error_free(ingot_error* error);

/// One of the values below. Later versions may add to them.
typedef int32_t ingot_code;
enum { INGOT_OK = 0, INGOT_FAILED = 1, INGOT_CANCELLED = 2, INGOT_DEADLINE_EXCEEDED = 3 };

/// INGOT_OK for NULL.
ingot_code ingot_error_code(const ingot_error* error);

// ---- Tensors

/// One of the values below. Every element takes a whole number of bytes. A type of fewer than 8
/// bits uses the low bits, and the rest must be zero, or copies of the sign for I2 and I4.
typedef int32_t ingot_type;
enum {
  INGOT_BOOL = 0,
  INGOT_I4 = 1,
  INGOT_I8 = 2,
  INGOT_I16 = 3,
  INGOT_I32 = 4,
  INGOT_I64 = 5,
  INGOT_U4 = 6,
  INGOT_U8 = 7,
  INGOT_U16 = 8,
  INGOT_U32 = 9,
  INGOT_U64 = 10,
  INGOT_F16 = 11,
  INGOT_BF16 = 12,
  INGOT_F32 = 13,
  INGOT_F64 = 14,
  INGOT_F8E4M3FN = 15,
  INGOT_F8E4M3FNUZ = 16,
  INGOT_F8E5M2 = 17,
  INGOT_F8E5M2FNUZ = 18,
  INGOT_F8E8M0FNU = 19,
  INGOT_F4E2M1FN = 20,
  INGOT_C64 = 21,
  INGOT_C128 = 22,
  INGOT_I2 = 23,
  INGOT_U2 = 24
};

/// Such as "f32". NULL for an unknown type.
const char* ingot_type_name(ingot_type type);
/// The bytes of one element. Zero for an unknown type.
size_t ingot_type_size(ingot_type type);

/// A view of a dense row-major tensor in host memory. It owns nothing.
typedef struct ingot_tensor {
  ingot_type type;
  uint32_t rank;
  const int64_t* shape;
  const void* data;
  /// The bytes at `data`, which must be exactly those of the elements.
  size_t size;
} ingot_tensor;

// ---- Modules

typedef struct ingot_module ingot_module;

/// An input or a result of a function.
typedef struct ingot_port {
  /// Empty if the model gives none.
  const char* name;
  ingot_type type;
  uint32_t rank;
  /// Negative where a size is only known at run time.
  const int64_t* shape;
  /// For each dimension, its name or formula, such as "batch". May be empty.
  const char* const* dimension_names;
} ingot_port;

typedef struct ingot_signature {
  const char* name;
  size_t input_count;
  const ingot_port* inputs;
  size_t result_count;
  const ingot_port* results;
} ingot_signature;

/// Reads the file into memory. Nothing that happens to the file afterwards affects the module.
ingot_error* ingot_module_load(const char* path, ingot_module** module);
/// Copies the bytes.
ingot_error* ingot_module_load_memory(const void* data, size_t size, ingot_module** module);
void ingot_module_free(ingot_module* module);

/// The name in the source model, which may be empty. Valid until `module` is freed.
const char* ingot_module_name(const ingot_module* module);
/// JSON with the source model's metadata, or an empty string. Valid until `module` is freed.
const char* ingot_module_description(const ingot_module* module);
/// The bytes of the module's file, and their number in `size`. Valid until `module` is freed.
const void* ingot_module_bytes(const ingot_module* module, size_t* size);
size_t ingot_module_function_count(const ingot_module* module);
/// With NULL or an empty name, finds the only function, or else `main`.
ingot_error* ingot_module_find_function(const ingot_module* module, const char* name,
                                        size_t* function);
/// Valid until `module` is freed. NULL if there is no such function.
const ingot_signature* ingot_module_signature(const ingot_module* module, size_t function);

// ---- Parameters: named weights that are kept apart from the module

typedef struct ingot_parameters ingot_parameters;

ingot_error* ingot_parameters_create(ingot_parameters** parameters);
/// Opens a safetensors, GGUF or IRPA file, or the shards of a safetensors index. `scope` may be
/// NULL. An instance copies the weights that it needs when it is created.
ingot_error* ingot_parameters_add_file(ingot_parameters* parameters, const char* scope,
                                       const char* path);
/// Creating an instance fails if one of the files holds none of the module's parameters. This
/// allows that, for files that serve several modules.
void ingot_parameters_allow_unused(ingot_parameters* parameters);
void ingot_parameters_free(ingot_parameters* parameters);

// ---- Devices

/// "cpu", "vulkan", "webgpu", "metal", "cuda" and "hip", and NULL for any later index. Each means
/// the best device of its kind. A number picks another, as in "cuda:1".
const char* ingot_device_name(size_t index);
/// Says why the device cannot be used on this machine, if it cannot.
ingot_error* ingot_device_check(const char* device);

// ---- Instances: a module on a device, with its own globals

typedef struct ingot_instance ingot_instance;
typedef struct ingot_result ingot_result;

/// A NULL `device` is "cpu". With `threads` at 0 there is one for each usable core. `parameters`
/// may be NULL; files that are added to it later are not seen. Instances that are created with the
/// same four arguments share their code and weights.
ingot_error* ingot_instance_create(const ingot_module* module, const char* device, uint32_t threads,
                                   const ingot_parameters* parameters, ingot_instance** instance);
/// An instance that shares the code and weights of `instance`, and starts with a copy of its state.
ingot_error* ingot_instance_fork(ingot_instance* instance, ingot_instance** fork);
void ingot_instance_free(ingot_instance* instance);
/// Describes the instance's device, for people. Valid until `instance` is freed.
const char* ingot_instance_device(const ingot_instance* instance);
/// Restarts the model's random ops, so that the same seed and the same calls give the same numbers.
/// Fails if the model has none.
ingot_error* ingot_instance_seed(ingot_instance* instance, uint64_t seed);

/// Returns when the results are complete. Inputs are never written, and on the CPU they are read
/// in place if they are aligned to their element size. `results` has room for `result_count`
/// handles, which must be the signature's count. Calls that change globals take turns, and a call
/// that fails leaves the globals as they were.
ingot_error* ingot_call(ingot_instance* instance, size_t function, const ingot_tensor* inputs,
                        size_t input_count, ingot_result** results, size_t result_count);

/// What may end a call early. With all fields zero, nothing does.
typedef struct ingot_call_options {
  /// The seconds after which the call fails with INGOT_DEADLINE_EXCEEDED, or 0 for no deadline.
  /// A negative number is a deadline that has passed.
  double timeout;
  /// Asked on the calling thread as the call starts, and then at most once in a millisecond. Once
  /// it returns other than 0, the call fails with INGOT_CANCELLED. May be NULL.
  int (*cancelled)(void* context);
  void* context;
} ingot_call_options;

/// As `ingot_call`. `options` may be NULL.
ingot_error* ingot_call_with_options(ingot_instance* instance, size_t function,
                                     const ingot_tensor* inputs, size_t input_count,
                                     ingot_result** results, size_t result_count,
                                     const ingot_call_options* options);

/// Valid until the result is freed, and usable as an input. The data is aligned to 64 bytes and
/// shared with nothing, so the caller may write to it.
const ingot_tensor* ingot_result_tensor(const ingot_result* result);
/// The memory goes back to the instance, for its next call.
void ingot_result_free(ingot_result* result);

// ---- State: the tensors that an instance keeps from call to call

/// Describes them, and gives their number in `count`. Valid until `module` is freed.
const ingot_port* ingot_module_state(const ingot_module* module, size_t* count);
/// Copies them. `count` must be their number.
ingot_error* ingot_instance_read_state(ingot_instance* instance, ingot_result** tensors,
                                       size_t count);
/// Replaces them all. Dynamic sizes may change, so a cache can be shortened or reordered.
ingot_error* ingot_instance_write_state(ingot_instance* instance, const ingot_tensor* tensors,
                                        size_t count);
/// Gives the contents of a file, as a vector of INGOT_U8.
ingot_error* ingot_instance_save_state(ingot_instance* instance, ingot_result** file);
/// Refuses a file that is damaged, or that a model with other weights has saved.
ingot_error* ingot_instance_load_state(ingot_instance* instance, const void* data, size_t size);

// ---- Custom ops: functions of yours that a model calls

typedef struct ingot_custom_call {
  /// What the model says about this use of the op. It is followed by a null.
  const char* config;
  size_t config_size;
  const ingot_tensor* inputs;
  size_t input_count;
  /// Write every element of their `data`.
  const ingot_tensor* results;
  size_t result_count;
} ingot_custom_call;

/// Returns NULL, or else a message, which fails the model's call. Several threads may run it.
typedef const char* (*ingot_custom_function)(void* context, const ingot_custom_call* call);

/// For the whole process, in the place of any earlier function. With a NULL `device` the tensors
/// are in the host's memory, wherever the model runs. With "cuda" or "hip" they are on that GPU,
/// and the function queues its work on the default stream. A NULL `function` removes one.
ingot_error* ingot_register_custom_op(const char* name, const char* device,
                                      ingot_custom_function function, void* context);

/// A library for `--custom-ops` defines this, and calls `add` as it would the function above.
typedef ingot_error* (*ingot_custom_op_adder)(const char*, const char*, ingot_custom_function,
                                              void*);
void ingot_custom_ops(ingot_custom_op_adder add);

// ---- Device tensors: they stay on the device from one call to the next

/// Its elements never change. Any instance on the same device takes it as an input.
typedef struct ingot_device_tensor ingot_device_tensor;

/// Copies `source` to the instance's device.
ingot_error* ingot_device_tensor_create(ingot_instance* instance, const ingot_tensor* source,
                                        ingot_device_tensor** tensor);
/// As `ingot_call`, but no element passes through the host.
ingot_error* ingot_call_on_device(ingot_instance* instance, size_t function,
                                  const ingot_device_tensor* const* inputs, size_t input_count,
                                  ingot_device_tensor** results, size_t result_count);
ingot_error* ingot_call_on_device_with_options(ingot_instance* instance, size_t function,
                                               const ingot_device_tensor* const* inputs,
                                               size_t input_count, ingot_device_tensor** results,
                                               size_t result_count,
                                               const ingot_call_options* options);
/// Its type, shape and size, with NULL for `data`. Valid until the tensor is freed.
const ingot_tensor* ingot_device_tensor_layout(const ingot_device_tensor* tensor);
/// Copies the elements to the host. `size` must be that of the layout.
ingot_error* ingot_device_tensor_read(const ingot_device_tensor* tensor, void* destination,
                                      size_t size);
void ingot_device_tensor_free(ingot_device_tensor* tensor);

// On CUDA and HIP, other libraries can share a tensor's memory. A stream is one of theirs.

/// For `source.data` on the instance's GPU, in memory that starts and ends at multiples of 16
/// bytes. Calls wait for what is queued on `stream` now. `release`, which may be NULL, is called
/// with `owner` once the memory is no longer needed, also after a failure.
ingot_error* ingot_device_tensor_wrap(ingot_instance* instance, const ingot_tensor* source,
                                      void* stream, void (*release)(void* owner), void* owner,
                                      ingot_device_tensor** tensor);
/// Of its first element. NULL on other devices.
const void* ingot_device_tensor_address(const ingot_device_tensor* tensor);
/// Call it before freeing a tensor that work on `stream` may still use.
ingot_error* ingot_device_tensor_keep_for(const ingot_device_tensor* tensor, void* stream);

#ifdef __cplusplus
}
#endif
