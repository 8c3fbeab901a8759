"""The first code to run in each Python that a program starts under `--subprocesses`.

That may be any Python, even 2, so this file has no new syntax.
Only the same interpreter as the root's is recorded.
"""

import marshal
import os
import sys

_folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _folder]
sys.path_importer_cache.pop(_folder, None)

_hexversion, _, _handover = os.environ.get("_JITPROF_CHILDREN", "").partition(":")
_is_wanted = _hexversion == str(sys.hexversion)
if _is_wanted:
    _handover_fields = marshal.loads(bytes.fromhex(_handover))
    _version, _prefix, _package_parent, _borrowed, _settings = _handover_fields
    _is_wanted = _version == sys.version and os.path.realpath(_prefix) == os.path.realpath(
        sys.prefix
    )
if _is_wanted:
    _signal = __import__("_signal")
    try:
        _signal.signal(_signal.SIGINT, None)  # It always fails, but in two ways.
    except ValueError:  # This is a subinterpreter, which inherits our entry in PYTHONPATH.
        _is_wanted = False
    except TypeError:
        _is_wanted = True

_this_module = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing holds.
try:
    # The user's own takes our place. If there is none, `site` expects the ImportError.
    __import__("sitecustomize")
finally:
    if _is_wanted:
        _searched = set(sys.path_importer_cache)
        sys.path.insert(0, _package_parent)
        __import__("jitprof")
        del sys.path[0]
        from jitprof.commands.launch.descendant import start

        start(_settings, _borrowed)
        for _entry in set(sys.path_importer_cache) - _searched:
            del sys.path_importer_cache[_entry]
