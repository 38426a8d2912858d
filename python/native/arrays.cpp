#include "python/native/arrays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string_view>

namespace ingot::python {
namespace {

using nb::dlpack::dtype_code;

static_assert(sizeof(Py_ssize_t) == sizeof(int64_t) && sizeof(size_t) == sizeof(int64_t));
static_assert(std::endian::native == std::endian::little);

struct DlpackType {
  ingot_type type;
  dtype_code code;
  bool isInNumpy;
};

constexpr auto kDlpackTypes = std::to_array<DlpackType>({
    {INGOT_F32, dtype_code::Float, true},
    {INGOT_I64, dtype_code::Int, true},
    {INGOT_BOOL, dtype_code::Bool, true},
    {INGOT_I8, dtype_code::Int, true},
    {INGOT_I16, dtype_code::Int, true},
    {INGOT_I32, dtype_code::Int, true},
    {INGOT_U8, dtype_code::UInt, true},
    {INGOT_U16, dtype_code::UInt, true},
    {INGOT_U32, dtype_code::UInt, true},
    {INGOT_U64, dtype_code::UInt, true},
    {INGOT_F16, dtype_code::Float, true},
    {INGOT_F64, dtype_code::Float, true},
    {INGOT_C64, dtype_code::Complex, true},
    {INGOT_C128, dtype_code::Complex, true},
    {INGOT_BF16, dtype_code::Bfloat, false},
    {INGOT_F8E4M3FN, dtype_code::Float8_E4M3FN, false},
    {INGOT_F8E4M3FNUZ, dtype_code::Float8_E4M3FNUZ, false},
    {INGOT_F8E5M2, dtype_code::Float8_E5M2, false},
    {INGOT_F8E5M2FNUZ, dtype_code::Float8_E5M2FNUZ, false},
    {INGOT_F8E8M0FNU, dtype_code::Float8_E8M0FNU, false},
});

std::optional<ingot_type> typeOf(dtype_code code, size_t bits) {
  for (const DlpackType& row : kDlpackTypes)
    if (row.code == code && 8 * ingot_type_size(row.type) == bits) return row.type;
  return std::nullopt;
}

nb::dlpack::dtype numpyTypeOf(ingot_type type) {
  const auto* row = std::ranges::find(kDlpackTypes, type, &DlpackType::type);
  const dtype_code code =
      row != kDlpackTypes.end() && row->isInNumpy ? row->code : dtype_code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ingot_type_size(type)), 1};
}

}  // namespace

Buffer::Buffer(nb::handle object, int flags) {
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS | flags) != 0)
    throw nb::python_error();
}

bool Buffer::borrow(nb::handle object) {
  PyBuffer_Release(&view_);
  if (PyObject_CheckBuffer(object.ptr()) == 0) return false;
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) return true;
  PyErr_Clear();
  view_ = {};
  return false;
}

std::optional<ingot_type> Buffer::type() const {
  std::string_view format = view_.format ? view_.format : "B";
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  const size_t bits = 8 * view_.itemsize;
  if (format == "Zf" || format == "Zd") return typeOf(dtype_code::Complex, bits);
  if (format.size() != 1) return std::nullopt;
  if (format.find_first_of("efd") == 0) return typeOf(dtype_code::Float, bits);
  if (format.find_first_of("bhilqn") == 0) return typeOf(dtype_code::Int, bits);
  if (format.find_first_of("BHILQN") == 0) return typeOf(dtype_code::UInt, bits);
  return format == "?" ? std::optional(INGOT_BOOL) : std::nullopt;
}

ingot_tensor Buffer::tensor(ingot_type type) const {
  return {type, static_cast<uint32_t>(view_.ndim), reinterpret_cast<const int64_t*>(view_.shape),
          data(), size()};
}

nb::object arrayOf(const ingot_tensor& tensor, nb::handle owner) {
  return nb::ndarray<nb::numpy>(const_cast<void*>(tensor.data), tensor.rank,
                                reinterpret_cast<const size_t*>(tensor.shape), owner, nullptr,
                                numpyTypeOf(tensor.type))
      .cast(nb::rv_policy::reference);
}

nb::tuple viewOfDlpack(nb::handle tensor) {
  using Imported = nb::ndarray<nb::ro, nb::device::cpu>;
  auto imported = std::make_unique<Imported>();
  if (!nb::try_cast(tensor, *imported, false))
    throw nb::type_error("it is not in host memory, or cannot be shared through DLPack");
  const Imported& source = *imported;
  const std::optional<ingot_type> type =
      typeOf(static_cast<dtype_code>(source.dtype().code), source.dtype().bits);
  if (!type || source.dtype().lanes != 1) throw nb::type_error("its element type is not supported");
  const nb::capsule owner(imported.release(),
                          [](void* held) noexcept { delete static_cast<Imported*>(held); });
  nb::ndarray<nb::numpy, nb::ro> view(source.data(), source.ndim(),
                                      reinterpret_cast<const size_t*>(source.shape_ptr()), owner,
                                      source.stride_ptr(), numpyTypeOf(*type));
  return nb::make_tuple(view.cast(nb::rv_policy::reference), *type);
}

GpuArray::GpuArray(nb::handle capsule) {
  nb::ndarray<nb::ro, nb::c_contig> rowMajor;
  if (!nb::try_cast(capsule, rowMajor, false))
    throw nb::type_error("it is on a GPU, and is not row-major");
  array = nb::ndarray<nb::ro>(rowMajor);
  const std::optional<ingot_type> type =
      typeOf(static_cast<dtype_code>(array.dtype().code), array.dtype().bits);
  if (!type || array.dtype().lanes != 1) throw nb::type_error("its element type is not supported");
  tensor = {*type, static_cast<uint32_t>(array.ndim()), array.shape_ptr(), array.data(),
            array.nbytes()};
}

nb::object capsuleOf(const ingot_tensor& tensor, int deviceType, int deviceIndex,
                     nb::handle owner) {
  const auto* row = std::ranges::find(kDlpackTypes, tensor.type, &DlpackType::type);
  if (row == kDlpackTypes.end()) throw nb::buffer_error("DLPack has no such element type");
  const nb::dlpack::dtype type = {static_cast<uint8_t>(row->code),
                                  static_cast<uint8_t>(8 * ingot_type_size(tensor.type)), 1};
  return nb::ndarray<>(const_cast<void*>(tensor.data), tensor.rank,
                       reinterpret_cast<const size_t*>(tensor.shape), owner, nullptr, type,
                       deviceType, deviceIndex)
      .cast(nb::rv_policy::reference);
}

}  // namespace ingot::python
