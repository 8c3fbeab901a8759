"""Hand-written x86-64 code, with the expected rule beside each instruction."""

import io
import os
import subprocess
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from support.machine_code import LOST, UNCHANGED, Rule


class Listing(NamedTuple):
    code: bytes
    expected: dict[int, Rule | None]  # by code offset


def _parse_rule(text):
    if text == "?":
        return None
    frame, _, saved_fp = text.partition(" fp=")
    base, stack_offset = frame.split("+")
    return Rule(base, int(stack_offset), LOST if saved_fp == "lost" else int(saved_fp or UNCHANGED))


def assemble(source, folder):
    """Lines are in Intel syntax. A comment is a rule: `rsp+8`, `rbp+16 fp=16`, or `?` for none."""
    lines, rules = [".intel_syntax noprefix"], {}
    for number, line in enumerate(source.splitlines()):
        instruction, _, comment = line.partition("#")
        lines.append(f"line{number}: {instruction}")
        if comment:
            rules[f"line{number}"] = _parse_rule(comment.strip())
    (folder / "code.s").write_text("\n".join(lines) + "\n")
    subprocess.run([os.environ.get("CC", "cc"), "-c", "code.s"], cwd=folder, check=True)
    elf = ELFFile(io.BytesIO((folder / "code.o").read_bytes()))
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    expected = {each["st_value"]: rules[each.name] for each in symbols if each.name in rules}
    return Listing(elf.get_section_by_name(".text").data(), expected)
