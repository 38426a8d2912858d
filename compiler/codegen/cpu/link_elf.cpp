// A kernel's object has code, constants beside it, and calls to the C library. That is little
// enough to link here, in memory.
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/Endian.h>

#include "compiler/codegen/cpu/link.h"
#include "format/error.h"

namespace ingot::cpu {
namespace {

using llvm::cantFail;
namespace ELF = llvm::ELF;

constexpr uint64_t kCacheLine = 64;

/// Makes the code at offset `site` of the image refer to offset `target`.
struct Fix {
  uint64_t type, site, target;

  uint64_t distance() const { return target - site; }
};

/// Sets `count` bits of an instruction, from bit `first` on, to the low bits of `value`.
void setField(uint8_t* instruction, unsigned first, unsigned count, uint64_t value) {
  const auto mask = llvm::maskTrailingOnes<uint32_t>(count) << first;
  const uint32_t old = llvm::support::endian::read32le(instruction);
  llvm::support::endian::write32le(instruction, (old & ~mask) | ((value << first) & mask));
}

bool fixX86(const Fix& fix, ArrayRef<Fix>, uint8_t* code) {
  setField(code, 0, 32, fix.distance());
  return fix.type == ELF::R_X86_64_PC32 || fix.type == ELF::R_X86_64_PLT32;
}

/// An address is a distance in pages, and a place in its page in units of the access.
bool fixAArch64(const Fix& fix, ArrayRef<Fix>, uint8_t* code) {
  constexpr auto kByUnit =
      std::to_array<uint64_t>({ELF::R_AARCH64_LDST8_ABS_LO12_NC, ELF::R_AARCH64_LDST16_ABS_LO12_NC,
                               ELF::R_AARCH64_LDST32_ABS_LO12_NC, ELF::R_AARCH64_LDST64_ABS_LO12_NC,
                               ELF::R_AARCH64_LDST128_ABS_LO12_NC});
  const uint64_t inPage = fix.target & 0xFFF, pages = (fix.target >> 12) - (fix.site >> 12);
  if (const uint64_t* unit = llvm::find(kByUnit, fix.type); unit != kByUnit.end()) {
    setField(code, 10, 12, inPage >> (unit - kByUnit.begin()));
  } else if (fix.type == ELF::R_AARCH64_ADD_ABS_LO12_NC) {
    setField(code, 10, 12, inPage);
  } else if (fix.type == ELF::R_AARCH64_ADR_PREL_PG_HI21) {
    setField(code, 29, 2, pages);
    setField(code, 5, 19, pages >> 2);
  } else {
    setField(code, 0, 26, fix.distance() >> 2);
    return fix.type == ELF::R_AARCH64_CALL26 &&
           llvm::isInt<28>(static_cast<int64_t>(fix.distance()));
  }
  return true;
}

/// A distance is split over two instructions, of which the second adds a signed 12 bits.
bool fixRiscV(const Fix& fix, ArrayRef<Fix> all, uint8_t* code) {
  if (fix.type == ELF::R_RISCV_PCREL_LO12_I) {
    const Fix* first = std::ranges::find(all, fix.target, &Fix::site);
    if (first != all.end()) setField(code, 20, 12, first->distance());
    return first != all.end();
  }
  setField(code, 12, 20, (fix.distance() + 0x800) >> 12);
  if (fix.type == ELF::R_RISCV_CALL_PLT) setField(code + 4, 20, 12, fix.distance());
  return fix.type == ELF::R_RISCV_CALL_PLT || fix.type == ELF::R_RISCV_PCREL_HI20;
}

struct Machine {
  std::string_view architecture;
  /// False for a fix that it does not know. It also gets all fixes of the same object.
  bool (*apply)(const Fix&, ArrayRef<Fix>, uint8_t* code);
  /// Jumps to the address that follows it.
  std::array<uint32_t, 4> stub;
};

constexpr auto kMachines = std::to_array<Machine>({
    {"x86_64", fixX86, {0x000A25FF, 0xCCCC0000}},                 // jmp *10(%rip)
    {"aarch64", fixAArch64, {0x58000090, 0xD61F0200}},            // ldr x16, .+16; br x16
    {"riscv64", fixRiscV, {0x00000317, 0x01033303, 0x00030067}},  // auipc; ld t1, 16(t1); jr t1
});

class Linker {
 public:
  explicit Linker(format::CpuImageT& image)
      : image_(image),
        machine_(*std::ranges::find(kMachines,
                                    llvm::StringRef(image.architecture).split('-').first.str(),
                                    &Machine::architecture)) {}

  uint64_t add(const std::string& bytes) {
    const auto file = cantFail(llvm::object::ObjectFile::createELFObjectFile({bytes, "kernel"}));
    llvm::DenseMap<uint64_t, uint64_t> starts;
    std::vector<Fix> fixes;
    for (const llvm::object::ELFSectionRef section : file->sections())
      if (section.getFlags() & ELF::SHF_ALLOC) starts[section.getIndex()] = place(section);
    auto addressOf = [&](const llvm::object::SymbolRef& symbol) {
      const auto section = cantFail(symbol.getSection());
      if (section == file->section_end()) return stubFor(cantFail(symbol.getName()).str());
      return starts.at(section->getIndex()) + cantFail(symbol.getValue());
    };
    for (const llvm::object::SectionRef& section : file->sections())
      for (const llvm::object::ELFRelocationRef relocation : section.relocations()) {
        const uint64_t target =
            addressOf(*relocation.getSymbol()) + cantFail(relocation.getAddend());
        const uint64_t site =
            starts.at(cantFail(section.getRelocatedSection())->getIndex()) + relocation.getOffset();
        fixes.push_back({relocation.getType(), site, target});
      }
    for (const Fix& fix : fixes)
      if (!machine_.apply(fix, fixes, &image_.bytes[fix.site]))
        fail("internal error: a kernel has a relocation of type {}", fix.type);
    return addressOf(*llvm::find_if(file->symbols(), [](const auto& symbol) {
      return cantFail(symbol.getName()) == kEntryName;
    }));
  }

 private:
  /// Kernels share equal constants.
  uint64_t place(const llvm::object::SectionRef& section) {
    const llvm::StringRef bytes = cantFail(section.getContents());
    if (section.isText()) return append(bytes, kCacheLine);
    const auto [entry, isNew] = constants_.try_emplace(bytes);
    if (isNew) entry->second = append(bytes, kCacheLine);
    return entry->second;
  }

  uint64_t append(llvm::StringRef bytes, uint64_t alignment) {
    const uint64_t start = llvm::alignTo(image_.bytes.size(), alignment);
    image_.bytes.resize(start);
    llvm::append_range(image_.bytes, bytes);
    return start;
  }

  /// A jump through the cell that follows it, which the loader fills.
  uint64_t stubFor(const std::string& name) {
    if (stubs_.contains(name)) return stubs_[name];
    const uint64_t start =
        append({reinterpret_cast<const char*>(machine_.stub.data()), sizeof(machine_.stub)},
               sizeof(machine_.stub));
    format::ImportT& import = *image_.imports.emplace_back(std::make_unique<format::ImportT>());
    import.name = name;
    import.offset = append(std::string(sizeof(uint64_t), 0), sizeof(uint64_t));
    return stubs_[name] = start;
  }

  format::CpuImageT& image_;
  const Machine& machine_;
  llvm::StringMap<uint64_t> constants_, stubs_;
};

}  // namespace

std::vector<uint64_t> linkElf(ArrayRef<Compiled> objects, format::CpuImageT& image) {
  Linker linker(image);
  std::vector<uint64_t> entries;
  for (const Compiled& object : objects) entries.push_back(linker.add(object.bytes));
  return entries;
}

}  // namespace ingot::cpu
