"""The second tier: compiles with llvmlite, and tells jitprof what the code stands for."""

import io
from itertools import pairwise

import llvmlite.binding as llvm
from bytecode import Function
from elftools.elf.elffile import ELFFile
from translate import Site, Translation

import jitprof


class Compiler:
    def __init__(self, program: list[Function]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._program = program
        self._machine = llvm.Target.from_default_triple().create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)

    def compile(self, index: int) -> int:
        """The address of new machine code for a function. It lasts as long as the compiler."""
        with jitprof.state("compiler"):
            function, symbol = self._program[index], f"tiny{index}"
            translation = Translation(function, self._program, symbol)
            elf = self._machine.emit_object(self._optimise(str(translation.module)))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(elf))
            self._engine.finalize_object()
            address: int = self._engine.get_function_address(symbol)
            register(function, address, site_ranges(elf, translation.sites))
            return address

    def _optimise(self, text: str) -> llvm.ModuleRef:
        module = llvm.parse_assembly(text)
        passes = llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(2))
        passes.getModulePassManager().run(module, passes)
        return module


def site_ranges(elf: bytes, sites: list[Site]) -> list[tuple[int, int, Site]]:
    """(start offset, end offset, site) for all the code in an object, read from its line table."""
    dwarf = ELFFile(io.BytesIO(elf)).get_dwarf_info()
    table = dwarf.line_program_for_CU(next(dwarf.iter_CUs()))
    assert table, "LLVM wrote no line table"
    rows = {row.state.address: row.state.line for row in table.get_entries() if row.state}
    return [(start, end, sites[rows[start]]) for start, end in pairwise(rows)]


def register(function: Function, address: int, ranges: list[tuple[int, int, Site]]) -> None:
    jitprof.register_code(
        address,
        size=max(end for _, end, _ in ranges),
        name=f"compiled {function.name}",
        file=function.file,
        lines=[(start, line) for start, _, [(_, line), *_] in ranges],
        inlined=ranges,
    )
