"""Programs that are short of address space or of stack."""

import subprocess

import jitprof
from support.programs import command, python, write_program
from support.stacks import under

MB = 1 << 20


def test_a_program_close_to_its_limit_of_address_space_runs_as_it_would(tmp_path, child_env):
    source = """
        import resource, sys, time
        def size(): return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        def work():
            until = time.thread_time() + 0.3
            while time.thread_time() < until: sum(range(1000))
        work(), time.sleep(0.3)
        if len(sys.argv) == 1:
            print(size())
        else:
            resource.setrlimit(resource.RLIMIT_AS, [int(sys.argv[1])] * 2)
            block = bytearray(int(sys.argv[2]))
            work()
    """
    program = write_program(tmp_path, source)
    limit = int(python(program, cwd=tmp_path).stdout) + 330 * MB
    result = command("run", "-q", "-o", "out", program, limit, 300 * MB, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert under(jitprof.load(tmp_path / "out").stacks, "work")


def test_the_core_frees_nothing_that_the_c_library_allocated_and_makes_it_no_arena():
    listing = subprocess.check_output(["nm", "-Du", jitprof.get_library()], text=True)
    imported = {line.split()[-1].split("@")[0].strip("_") for line in listing.splitlines()}
    assert "pthread_create" in imported
    allocating = """malloc calloc realloc free strdup strndup qsort asprintf asprintf_chk vasprintf
        getline getdelim realpath opendir scandir fopen fopen64 aligned_alloc posix_memalign"""
    assert not imported & set(allocating.split())
