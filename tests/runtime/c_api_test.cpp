// The public C API, and the C++ wrapper around it.
// clang-format off: both define an ingot::Error, and the runtime's headers must see only theirs.
#include "tests/runtime/module_writer.h"
#include "tests/runtime/tested_devices.h"
#include <ingot/ingot.hpp>
// clang-format on

#include "tests/runtime/expect_error.h"

namespace {

using ingot::runtime::Numbers;
using ingot::runtime::Sample;

ingot::Module load(const ingot::runtime::ModuleWriter& writer = ingot::runtime::sampleModule()) {
  const ingot::Bytes file = writer.file();
  return ingot::Module(std::span(file.data(), file.size()));
}

Numbers numbersOf(const ingot::Result& result) {
  return {result.elements<int64_t>().begin(), result.elements<int64_t>().end()};
}

TEST(CApi, NumbersTypesAsTheModuleFormatDoes) {
  const std::vector<std::pair<ingot_type, const char*>> types = {{INGOT_BOOL, "i1"},
                                                                 {INGOT_I2, "i2"},
                                                                 {INGOT_I4, "i4"},
                                                                 {INGOT_I8, "i8"},
                                                                 {INGOT_I16, "i16"},
                                                                 {INGOT_I32, "i32"},
                                                                 {INGOT_I64, "i64"},
                                                                 {INGOT_U2, "ui2"},
                                                                 {INGOT_U4, "ui4"},
                                                                 {INGOT_U8, "ui8"},
                                                                 {INGOT_U16, "ui16"},
                                                                 {INGOT_U32, "ui32"},
                                                                 {INGOT_U64, "ui64"},
                                                                 {INGOT_F16, "f16"},
                                                                 {INGOT_BF16, "bf16"},
                                                                 {INGOT_F32, "f32"},
                                                                 {INGOT_F64, "f64"},
                                                                 {INGOT_F8E4M3FN, "f8E4M3FN"},
                                                                 {INGOT_F8E4M3FNUZ, "f8E4M3FNUZ"},
                                                                 {INGOT_F8E5M2, "f8E5M2"},
                                                                 {INGOT_F8E5M2FNUZ, "f8E5M2FNUZ"},
                                                                 {INGOT_F8E8M0FNU, "f8E8M0FNU"},
                                                                 {INGOT_F4E2M1FN, "f4E2M1FN"},
                                                                 {INGOT_C64, "cf64"},
                                                                 {INGOT_C128, "cf128"}};
  for (const auto& [type, name] : types) EXPECT_STREQ(ingot_type_name(type), name);
  EXPECT_EQ(ingot_type_name(types.size()), nullptr);
  EXPECT_EQ(ingot_type_size(INGOT_I4), 1);
  EXPECT_EQ(ingot_type_size(INGOT_C128), 16);
  EXPECT_EQ(ingot_type_size(-1), 0);
}

TEST(CApi, ReadsWritesSavesAndLoadsStateOnEachDevice) {
  for (const std::string& device : ingot::runtime::testedDevices()) {
    ingot::runtime::ModuleWriter writer = ingot::runtime::statefulModule(device);
    const ingot::Module module = load(writer);
    EXPECT_STREQ(module.state()[0].name, "total");
    ingot::Instance first(module, {.device = device}), second(module, {.device = device});
    const Numbers pair = {1, 2}, shape = {2};
    first.writeState(std::array{ingot::view(pair, shape)});
    EXPECT_EQ(numbersOf(first.call(Sample::Accumulate, {ingot::view(pair, shape)})[0]),
              Numbers({2, 4}));

    const ingot::Result saved = first.saveState();
    const std::span<const uint8_t> file = saved.elements<uint8_t>();
    EXPECT_ERROR(second.loadState(file.first(file.size() - 1)), "the saved state");
    EXPECT_EQ(numbersOf(second.readState()[0]), Numbers({0, 0}));
    second.loadState(file);
    EXPECT_EQ(numbersOf(second.readState()[0]), Numbers({2, 4}));

    writer.metadata().fingerprint = 1;
    EXPECT_ERROR(ingot::Instance(load(writer), {.device = device}).loadState(file),
                 "other weights");
  }
}

TEST(CApi, DescribesAndFindsFunctions) {
  const ingot::Module module = load();
  const ingot_signature& lookup = module.signature(module.findFunction("lookup"));
  EXPECT_STREQ(lookup.name, "lookup");
  ASSERT_EQ(lookup.input_count, 1);
  EXPECT_EQ(lookup.result_count, 1);
  EXPECT_STREQ(lookup.inputs[0].name, "indices");
  EXPECT_EQ(lookup.inputs[0].type, INGOT_I64);
  ASSERT_EQ(lookup.inputs[0].rank, 1);
  EXPECT_LT(lookup.inputs[0].shape[0], 0);
  EXPECT_STREQ(lookup.inputs[0].dimension_names[0], "n");
  EXPECT_EQ(ingot_module_signature(module.get(), 3), nullptr);
  EXPECT_ERROR(module.findFunction(), "name one of them: chain, lookup, accumulate");
  EXPECT_ERROR(module.findFunction("other"), "no function 'other'");
}

TEST(CApi, LetsHandlesBeFreedInAnyOrder) {
  auto instance = std::make_unique<ingot::Instance>(load());
  auto first = instance->call(Sample::Chain, {ingot::view(Numbers{1, 2, 5}, Numbers{3})});
  auto second = instance->call(Sample::Chain, {first[0].tensor()});
  instance.reset();
  EXPECT_EQ(numbersOf(first[0]), Numbers({11, 6, 7}));
  EXPECT_EQ(numbersOf(second[0]), Numbers({25, 18, 29}));
  EXPECT_EQ(second[0].shape()[0], 3);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(second[0].tensor().data) % 64, 0);
  EXPECT_ERROR(second[0].elements<float>(), "are i64, not f32");
}

TEST(CApi, ListsAndChecksDevices) {
  EXPECT_STREQ(ingot_device_name(0), "cpu");
  EXPECT_STREQ(ingot_device_name(4), "cuda");
  EXPECT_EQ(ingot_device_name(6), nullptr);
  EXPECT_EQ(ingot_device_check(nullptr), nullptr);
  EXPECT_ERROR(ingot::detail::check(ingot_device_check("cpu:1")), "no CPU device 1");
  EXPECT_NE(ingot::Instance(load(), {.threads = 3}).device().find("3 threads"), std::string::npos);

  ingot::runtime::ModuleWriter writer;
  writer.metadata().name = "named";
  EXPECT_EQ(load(writer).name(), "named");
}

TEST(CApi, KeepsTensorsOnEachDevice) {
  const Numbers x = {1, 2, 5};
  const ingot::DeviceTensor onCpu = ingot::Instance(load()).upload(ingot::view(x, Numbers{3}));
  for (const std::string& device : ingot::runtime::testedDevices()) {
    ingot::Instance instance(load(ingot::runtime::sampleModule(device)), {device, 1});
    const ingot::DeviceTensor input = instance.upload(ingot::view(x, Numbers{3}));
    const auto first = instance.callOnDevice(Sample::Chain, {input});
    const auto second = instance.callOnDevice(Sample::Chain, {first[0]});
    Numbers y(second[0].shape()[0]);
    second[0].read(y);
    EXPECT_EQ(y, Numbers({25, 18, 29}));
    EXPECT_EQ(second[0].layout().data, nullptr);

    y.pop_back();
    EXPECT_ERROR(second[0].read(y), "has 24 bytes, and the destination 16");
    EXPECT_ERROR(instance.upload(ingot::view(x, Numbers{4})), "has 24 bytes, but 4xi64 takes 32");
    EXPECT_ERROR(instance.callOnDevice(Sample::Accumulate, {input}), "has the wrong shape");
    const ingot::DeviceTensor none(nullptr);
    EXPECT_ERROR(instance.callOnDevice(Sample::Chain, {none}), "input 0 is NULL");
    if (device == "cpu")
      EXPECT_NO_THROW(instance.callOnDevice(Sample::Chain, {onCpu}));
    else
      EXPECT_ERROR(instance.callOnDevice(Sample::Chain, {onCpu}), "(x) is on another device");
  }
}

TEST(CApi, ReadsInputsInPlace) {
  const auto addressOfInput = [](void* const* bindings, const int64_t*, void*, int64_t, int64_t) {
    *static_cast<void**>(bindings[1]) = bindings[0];
    return 0;
  };
  ingot::runtime::ModuleWriter writer;
  ingot::runtime::FunctionWriter main = writer.function("main");
  main.result(main.map(writer.kernel(addressOfInput, 1), {main.input("x")}, main.number(1)));

  const Numbers x = {1, 2};
  const auto results = ingot::Instance(load(writer)).call(0, {ingot::view(x, Numbers{2})});
  EXPECT_EQ(numbersOf(results[0])[0], reinterpret_cast<intptr_t>(x.data()));
}

TEST(CApi, RefusesBadTensors) {
  ingot::Instance instance(load());
  const Numbers x = {2, -2};
  const auto call = [&](const ingot_tensor& input) { instance.call(Sample::Chain, {input}); };
  EXPECT_ERROR(call({99, 1, x.data(), x.data(), 16}), "unknown element type 99");
  EXPECT_ERROR(call({INGOT_I64, 1, nullptr, x.data(), 16}), "NULL shape");
  EXPECT_ERROR(call({INGOT_I64, 1, x.data(), nullptr, 16}), "NULL data");
  EXPECT_ERROR(call({INGOT_I64, 1, x.data(), x.data(), 8}), "has 8 bytes");
  EXPECT_ERROR(call({INGOT_I64, 1, &x[1], x.data(), 16}), "negative size");
  EXPECT_ERROR(instance.call(7, {}), "no function 7");
}

TEST(CApi, LeavesHandlesNullAfterAFailure) {
  using ingot::detail::check;
  int other = 0;
  auto* module = reinterpret_cast<ingot_module*>(&other);
  EXPECT_ERROR(check(ingot_module_load("no such file", &module)), "cannot open 'no such file'");
  EXPECT_EQ(module, nullptr);
  EXPECT_ERROR(check(ingot_module_load(nullptr, &module)), "'path' is NULL");

  ingot_instance* instance = nullptr;
  EXPECT_ERROR(check(ingot_instance_create(load().get(), "abacus", 1, nullptr, &instance)),
               "'abacus' is not available");
  check(ingot_instance_create(load().get(), nullptr, 1, nullptr, &instance));
  const Numbers x = {1, 9};
  const ingot_tensor input = {INGOT_I64, 1, x.data(), &x[1], 8};
  auto* result = reinterpret_cast<ingot_result*>(&other);
  EXPECT_ERROR(check(ingot_call(instance, Sample::Lookup, &input, 1, &result, 1)), "out of range");
  EXPECT_EQ(result, nullptr);
  EXPECT_ERROR(check(ingot_call(instance, Sample::Lookup, &input, 1, &result, 0)),
               "has 1 result, not 0");
  ingot_instance_free(instance);
}

TEST(CApi, EndsACallAsItsOptionsSay) {
  ingot::runtime::ModuleWriter writer;
  writer.function("endless").emit(ingot::format::Opcode::Jump, 0);
  ingot::Instance instance(load(writer));
  const auto now = std::chrono::steady_clock::now();
  for (const auto deadline : {now, now + std::chrono::milliseconds(5)}) {
    EXPECT_THROW(instance.call(0, {}, {.deadline = deadline}), ingot::DeadlineExceeded);
    EXPECT_THROW(instance.callOnDevice(0, {}, {.deadline = deadline}), ingot::DeadlineExceeded);
  }
  int queries = 0;
  EXPECT_THROW(instance.call(0, {}, {.cancelled = [&] { return ++queries == 3; }}),
               ingot::Cancelled);
  EXPECT_EQ(queries, 3);
}

TEST(CApi, TakesParametersFromAFile) {
  ingot::runtime::ModuleWriter writer;
  ingot::runtime::FunctionWriter main = writer.function("main");
  main.result(main.constant(writer.parameter("steps", 3), 3));
  auto parameters = std::make_unique<ingot::Parameters>();
  parameters->addFile("tests/runtime/data/weights.safetensors");
  ingot::Instance instance(load(writer), {.parameters = parameters.get()});
  parameters.reset();
  EXPECT_EQ(numbersOf(instance.call(0, {})[0]), Numbers({7, -8, 9}));
}

TEST(CApi, RefusesAnUnusedParameterFileUnlessAllowed) {
  ingot::runtime::ModuleWriter writer;
  ingot::runtime::FunctionWriter main = writer.function("main");
  main.result(main.constant(writer.parameter("steps", 3), 3));
  ingot::Parameters parameters;
  parameters.addFile("tests/runtime/data/weights.safetensors");
  parameters.addFile("tests/runtime/data/weights.gguf", "other");
  EXPECT_ERROR(ingot::Instance(load(writer), {.parameters = &parameters}), "holds none");
  parameters.allowUnused();
  ingot::Instance instance(load(writer), {.parameters = &parameters});
  EXPECT_EQ(numbersOf(instance.call(0, {})[0]), Numbers({7, -8, 9}));
}

}  // namespace
