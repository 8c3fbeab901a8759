"""The index of a symbol table that is too large to sort."""

import random
from collections import defaultdict

from jitprof.binary import elf
from jitprof.symbols.elf_functions import SymbolTable
from support.compilers import shared_library

COUNT = 30_000


def test_a_large_symbol_table_names_each_address_by_the_function_that_holds_it(tmp_path):
    rng = random.Random(1)
    lines = [".text"]
    for number in range(COUNT):
        name = f"f{number}" + "x" * 1500 * (number % 1000 == 0)
        size = 200_000 if number % 10_000 == 7 else rng.randrange(1, 64)
        lines.append(f".type {name},@function;{name}:.skip {size};.size {name},{size};.skip 1")
    source = "".join(f'__asm__("{line}");' for line in lines)
    file = elf.Elf(shared_library(tmp_path, "large", source).read_bytes())
    by_size = defaultdict(list)
    for symbol in file.symbols():
        if symbol.name[:1] == "f" and symbol.name[1].isdigit():
            by_size[symbol.size > 64 or len(symbol.name) > 64].append(symbol)
    assert len(by_size[True]) + len(by_size[False]) == COUNT

    table = SymbolTable(file)
    for symbol in by_size[True] + rng.sample(by_size[False], 2000):
        for address in (symbol.value, symbol.value + symbol.size - 1):
            assert table.find(address, file) == (symbol.value, symbol.name)
        assert table.find(symbol.value + symbol.size, file) is None
    assert table.find(2**40, file) is None
    assert table.find(symbol.value, file) == (symbol.value, symbol.name)
