#include "tools/values/npz.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "runtime/system.h"

namespace ingot::tools {
namespace {

constexpr std::string_view kSuffix = ".npy";
/// In bytes. minizip counts those of one read or write in an int.
constexpr size_t kLargestTransfer = 1 << 30;

/// Makes minizip use, and then close, a stream that is already open.
zlib_filefunc64_def functionsFor(std::FILE* stream) {
  if (!stream) throw std::bad_alloc();
  zlib_filefunc64_def functions{};
  fill_fopen64_filefunc(&functions);
  functions.opaque = stream;
  functions.zopen64_file = [](void* opened, const void*, int) { return opened; };
  return functions;
}

NpzArray readMember(unzFile archive) {
  unz_file_info64 member{};
  std::array<char, 1024> text{};
  if (unzGetCurrentFileInfo64(archive, &member, text.data(), text.size() - 1, nullptr, 0, nullptr,
                              0) != UNZ_OK)
    fail("the .npz archive is damaged");
  std::string_view name = text.data();
  if (!name.ends_with(kSuffix)) fail("the .npz archive holds '{:.40}', which is no array", name);
  name.remove_suffix(kSuffix.size());

  runtime::Memory memory(member.uncompressed_size);
  bool isWhole = unzOpenCurrentFile(archive) == UNZ_OK;
  for (size_t done = 0; isWhole && done < memory.size(); done += kLargestTransfer) {
    const size_t size = std::min(memory.size() - done, kLargestTransfer);
    isWhole = unzReadCurrentFile(archive, memory.data() + done, size) == size;
  }
  // Closing compares the checksum.
  if (!isWhole || unzCloseCurrentFile(archive) != UNZ_OK)
    fail("the array '{:.40}' of the .npz archive is damaged", name);
  return {std::string(name), std::move(memory).freeze()};
}

bool writeMember(zipFile archive, const NpzArray& array) {
  const std::string name = array.name + std::string(kSuffix);
  constexpr uLong kUtf8Name = 1 << 11;
  const zip_fileinfo details{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  bool isWhole = zipOpenNewFileInZip4_64(archive, name.c_str(), &details, nullptr, 0, nullptr, 0,
                                         nullptr, /*method=*/0, /*level=*/0, /*raw=*/0, 0, 0, 0,
                                         nullptr, 0, 0, kUtf8Name, /*zip64=*/1) == ZIP_OK;
  for (size_t done = 0; isWhole && done < array.npy.size(); done += kLargestTransfer)
    isWhole = zipWriteInFileInZip(archive, array.npy.data() + done,
                                  std::min(array.npy.size() - done, kLargestTransfer)) == ZIP_OK;
  return isWhole && zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

std::vector<NpzArray> readNpz(const Bytes& file) {
  zlib_filefunc64_def functions =
      functionsFor(fmemopen(const_cast<std::byte*>(file.data()), file.size(), "rb"));
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  if (!archive) fail("the .npz archive is damaged or cut short");
  std::vector<NpzArray> arrays;
  int status = UNZ_OK;
  do arrays.push_back(readMember(archive.get()));
  while ((status = unzGoToNextFile(archive.get())) == UNZ_OK);
  if (status != UNZ_END_OF_LIST_OF_FILE) fail("the .npz archive is damaged");
  return arrays;
}

Bytes writeNpz(const std::vector<NpzArray>& arrays) {
  char* data = nullptr;
  size_t size = 0;
  zlib_filefunc64_def functions = functionsFor(open_memstream(&data, &size));
  zipFile archive = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  bool isWhole = archive != nullptr;
  for (const NpzArray& array : arrays) isWhole = isWhole && writeMember(archive, array);
  isWhole &= zipClose(archive, nullptr) == ZIP_OK;
  const Bytes file(std::shared_ptr<void>(data, std::free), data, size);
  if (!isWhole) throw std::bad_alloc();
  return file;
}

}  // namespace ingot::tools
