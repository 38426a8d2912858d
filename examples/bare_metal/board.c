// Stands in for a vendor's start-up code and C library, on Cortex-M and RISC-V under QEMU.
#include "board.h"

#include <stddef.h>
#include <stdint.h>

int main(void);
/// From memory.ld.
extern char stack_top[], zeroed_start[], zeroed_end[];

enum { WRITE_TEXT = 0x04, EXIT = 0x18, SUCCEEDED = 0x20026, FAILED = 0x20023 };

/// A request to the debugger, by Arm's semihosting or RISC-V's.
static void request(uintptr_t operation, uintptr_t argument) {
#ifdef __riscv
  __asm__ volatile(
      "mv a0, %0; mv a1, %1; .balign 16; .option push; .option norvc;"
      "slli zero, zero, 31; ebreak; srai zero, zero, 7; .option pop"
      :
      : "r"(operation), "r"(argument)
      : "a0", "a1", "memory");
#else
  __asm__ volatile("mov r0, %0; mov r1, %1; bkpt 0xab"
                   :
                   : "r"(operation), "r"(argument)
                   : "r0", "r1", "memory");
#endif
}

void print(const char* text) { request(WRITE_TEXT, (uintptr_t)text); }

void* memcpy(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = ((const char*)from)[i];
  return to;
}

void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; ++i) ((char*)to)[i] = (char)value;
  return to;
}

__attribute__((noinline)) void run(void) {
  memset(zeroed_start, 0, zeroed_end - zeroed_start);
  request(EXIT, main() == 0 ? SUCCEEDED : FAILED);
}

#ifdef __riscv
__attribute__((naked, section(".start"))) void start(void) { __asm__("la sp, stack_top; j run"); }
#else
void __aeabi_memcpy(void* to, const void* from, size_t size) { memcpy(to, from, size); }

void start(void) {
  // The floating-point unit, which Helium is part of, is off at first.
  *(volatile uint32_t*)0xE000ED88 |= 0xF << 20;
  __asm__ volatile("dsb; isb");
  run();
}

__attribute__((used, section(".start"))) static void* const kVectors[] = {stack_top, start};
#endif
