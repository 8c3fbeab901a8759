"""Rust's symbols, in the legacy mangling and in v0."""

import shutil
import string
import subprocess
from pathlib import Path

import pytest

import jitprof
from jitprof.binary.demangle import demangled, readable_name
from support.compilers import run_executable
from support.stacks import names

HASH = "17h1e5a6251d840ef9eE"


@pytest.mark.parametrize("read", [readable_name, demangled])
@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (f"_ZN1r4main{HASH}", "r::main"),
        (f"_ZN1r4main{HASH}.llvm.8812", "r::main"),
        (f"_ZN1r13gr$uf6$$udf$e{HASH}", "r::größe"),
        (f"_ZN1r4main28_$u7b$$u7b$closure$u7d$$u7d${HASH}", "r::main::{{closure}}"),
        (f"_ZN38_$LT$r..P$LT$T$GT$$u20$as$u20$r..W$GT$4work{HASH}", "<r::P<T> as r::W>::work"),
        (f"_ZN1r23_$LP$$RF$A$C$$BP$B$RP$s{HASH}", "r::(&A,*B)s"),
        (f"_ZN1r12$u1b$$ud800${HASH}", "r::$u1b$$ud800$"),
        ("_ZN1r4hashE", "r::hash"),
        ("_RNvCs6GmmlP4bgsG_1r4main.llvm.8812", "r::main"),
        ("_RNvCs6GmmlP4bgsG_1ru9gre_6ka8i", "r::größe"),
        ("_RINvCs6GmmlP4bgsG_1r3genTllEEB2_", "r::gen::<(i32, i32)>"),
    ],
)
def test_a_symbol_reads_as_its_path(read, symbol, name):
    assert read(symbol) == name


def reference_to(position):
    high, low = divmod(position - 1, 62)
    digits = string.digits + string.ascii_letters
    return f"B{digits[high]}{digits[low]}_"


def test_a_v0_symbol_may_refer_back_to_many_paths():
    symbol = "INvC1r1f"
    for _ in range(40):
        symbol += f"NtC1r1TNt{reference_to(len(symbol) + 2)}1U"
    assert demangled(f"_R{symbol}E") == f"r::f::<{', '.join(['r::T', 'r::U'] * 40)}>"


def test_a_v0_symbol_that_doubles_forty_times_is_not_expanded():
    def doubling(times):
        symbol, last = "INvC1r1fTllE", len("INvC1r1f")
        for _ in range(times):
            symbol, last = f"{symbol}T{reference_to(last) * 2}E", len(symbol)
        return f"_R{symbol}E"

    assert demangled(doubling(1)) == "r::f::<(i32, i32), ((i32, i32), (i32, i32))>"
    assert demangled(doubling(40)) == doubling(40)


HOST = """
extern "C" {
    fn jitprof_start(options: &[usize; 10]) -> i32;
    fn jitprof_stop() -> i32;
}
struct Wheel;
trait Turn { fn turn(&self); }
impl Turn for Wheel {
    #[inline(never)]
    fn turn(&self) { for i in 0..200_000_000u64 { std::hint::black_box(i); } }
}
fn main() {
    let mut options = [0; 10];
    options[0] = b"out.jitprof\\0".as_ptr() as usize;
    assert_eq!(unsafe { jitprof_start(&options) }, 0);
    Wheel.turn();
    assert_eq!(unsafe { jitprof_stop() }, 0);
}
"""


def test_a_rust_hosts_frames_have_no_hashes_or_escapes(tmp_path):
    if not (rustc := shutil.which("rustc")):
        pytest.skip("rustc is not installed")
    (tmp_path / "host.rs").write_text(HOST)
    folder = Path(jitprof.get_library()).parent
    link = [f"-L{folder}", "-ljitprof", f"-Clink-arg=-Wl,-rpath,{folder}"]
    subprocess.run([rustc, "-O", "host.rs", *link], cwd=tmp_path, check=True)
    assert run_executable(tmp_path / "host").returncode == 0
    shown = names(jitprof.load(tmp_path / "out.jitprof").stacks[0])
    assert shown[-2:] == ("host::main", "<host::Wheel as host::Turn>::turn")
    assert not any("$" in name for name in shown)
