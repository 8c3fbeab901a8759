# Shared by the scripts here.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$PWD/.ci/work
# Interpreters and other programs, which several checkouts can share.
tools=${CI_TOOLS:-$work}
mkdir -p "$work" "$tools"
export JITPROF_WERROR=1

versions=(3.11 3.12 3.13 3.14 3.14t 3.15)
main_version=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')

oldest_numba=0.60.0
windows_version=${WINDOWS_PYTHON:-3.12}

heading() { printf '\n== %s\n' "$*"; }

need_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local sudo=sudo
    [ "$(id -u)" != 0 ] || sudo=
    $sudo apt-get update -qq
    $sudo apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

windows_packages=(g++-mingw-w64-x86-64-win32 make wine wine64)
aarch64_packages=(g++-aarch64-linux-gnu libc6-dev-arm64-cross make mmdebstrap qemu-user)

# With the real consumers and peers that tests and benchmarks use.
install_system_packages() {
    need_packages chromium clang firefox-esr fonts-dejavu-core g++ libdevel-nytprof-perl \
        libunwind-dev linux-perf lld llvm pypy3 runsc "${windows_packages[@]}" \
        "${aarch64_packages[@]}"
}

# Go 1.23 is the last to come with pprof built. npm brings the page's linter and axe-core too.
install_consumers() {
    [ -x "$tools/go/bin/actionlint" ] ||
        micromamba create --yes --quiet --prefix "$tools/go" -c conda-forge actionlint go-nocgo=1.23
    export PATH=$PATH:$tools/go/bin
    npm install --loglevel error
}

# Prints what pip is set to use, by the environment or else by a file.
pip_setting() {
    "$tools/uv/bin/pip" config list | sed -n "s/^\(:env:\|global\|install\)\.$1='\(.*\)'$/\2/p" |
        sed -n '1{s/\\n/ /g; s/^ *//; p}'
}

# uv fills the environments much faster. It does not read pip's settings, so they are passed on.
install_uv() {
    [ -x "$tools/uv/bin/pip" ] || python3 -m venv "$tools/uv"
    "$tools/uv/bin/pip" install --quiet uv
    export UV=$tools/uv/bin/uv UV_INDEX_STRATEGY=unsafe-best-match  # as pip chooses
    local pair value
    for pair in UV_INDEX_URL=index-url UV_EXTRA_INDEX_URL=extra-index-url UV_FIND_LINKS=find-links \
        UV_CONSTRAINT=constraint SSL_CERT_FILE=cert; do
        value=$(pip_setting "${pair#*=}")
        [ "${pair#*=}" != find-links ] || value=${value// /,}
        [ -z "$value" ] || export "${pair%=*}=$value"
    done
}

# Prints the path of an interpreter: the machine's own if it has that version, else conda-forge's.
python_for() {
    if "python$1" -c 'import ensurepip' 2>/dev/null; then
        command -v "python$1"
        return
    fi
    local packages=("python=${1%t}")
    [[ $1 != *t ]] || packages+=(python-freethreading)
    [ -x "$tools/python-$1/bin/python" ] ||
        micromamba create --yes --quiet --prefix "$tools/python-$1" -c conda-forge "${packages[@]}" >&2
    echo "$tools/python-$1/bin/python"
}

# Beforehand, so that two jobs never install the same one.
fetch_pythons() {
    local version
    for version in "$@"; do
        python_for "$version" >/dev/null
    done
}

test_on() {
    local version=$1 python
    shift
    heading "Tests on Python $version $*"
    python=$(python_for "$version")
    PYTHON=$python VENV=$work/venv-$version tests/run -q "$@"
}

# It has wheels only for older Pythons, and needs a NumPy and a SciPy of its time.
test_oldest_numba() {
    local venv=$work/venv-oldest-numba
    heading "Tests with Numba $oldest_numba"
    [ -x "$venv/bin/pip" ] || "$(python_for 3.11)" -m venv "$venv"
    "$UV" pip install --quiet --python "$venv/bin/python" "numba==$oldest_numba" scipy
    VENV=$venv tests/run -q "$@"
}

lint() {
    heading Lint
    local bin=$work/venv-$main_version/bin
    [ -x "$bin/pip" ] || python3 -m venv "$work/venv-$main_version"
    "$UV" pip install --quiet --python "$bin/python" --requirement pyproject.toml --extra lint
    "$bin/python" native/generate_python.py
    "$bin/ruff" check .
    "$bin/ruff" format --check .
    "$bin/mypy"
    "$bin/lint-imports"
    # It passes over the branches for other systems unless it is told to be on one.
    local system
    for system in win32 darwin; do
        git grep -lzE 'win32|darwin' 'jitprof/*.py' |
            xargs -0 "$bin/mypy" --platform "$system" --follow-imports silent
    done
    npx biome ci
    actionlint
    git ls-files -z '*.c' '*.h' | xargs -0 "$bin/clang-format" --dry-run --Werror
    "$bin/python" .ci/check_includes.py
    "$bin/python" .ci/check_handlers.py
}

# Installs and compiles for the other platforms, and runs no test.
build_for_other_platforms() {
    .ci/python-on aarch64 -c "import jitprof"
    .ci/python-on windows -c "import jitprof"
    python3 .ci/msvc_dialect.py "$tools/windows-$windows_version/python"
    .ci/build-macos
}

test_emulated() {
    local platform=$1
    shift
    heading "Tests on $platform $*"
    .ci/python-on "$platform" -m pytest -q "$@" </dev/null
}

# in_background COMMAND...: keeps its output for `finish_background`, which gives its status.
in_background() {
    "$@" &>"$work/background.log" </dev/null &
    background=$!
}

finish_background() {
    local status=0
    wait "$background" || status=$?
    cat "$work/background.log"
    return "$status"
}

# cross_build SYSTEM MACHINE PYTHON_FOLDER FOLDER
cross_build() {
    local python=$tools/cross-build/bin/python
    if [ ! -x "$python" ] || ! "$python" -c 'import cffi, ziglang' 2>/dev/null; then
        need_packages make
        install_uv
        python3 -m venv --without-pip "$tools/cross-build"
        "$UV" pip install --quiet --python "$python" cffi setuptools 'ziglang==0.17.*'
    fi
    mkdir -p "$4"
    flock "$4" "$python" .ci/cross_build.py "$@"
}
