/* The link fails unless the program fits 256 KiB of flash and 128 KiB of RAM. */
ENTRY(start)
MEMORY {
  flash : ORIGIN = flash_start, LENGTH = 256K
  ram : ORIGIN = ram_start, LENGTH = 128K
}
SECTIONS {
  .text : { KEEP(*(.start)) *(.text*) } > flash
  .rodata : { *(.rodata* .srodata*) } > flash
  .bss (NOLOAD) : { zeroed_start = .; *(.bss* .sbss*) zeroed_end = .; } > ram
  .stack (NOLOAD) : ALIGN(16) { . += 8K; stack_top = .; } > ram
  /DISCARD/ : { *(.ARM.exidx*) }
}
