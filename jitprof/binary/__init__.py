"""Object file formats and symbol names: ELF, PE, Mach-O, LEB128 and demangling."""
