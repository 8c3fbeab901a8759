"""The names that clients get for a process's threads."""

import json

from support.live import running
from support.programs import command


def test_a_thread_that_is_renamed_is_shown_by_its_new_name(tmp_path):
    source = """
        import threading, jitprof
        jitprof.listen()
        ended = threading.Thread()
        ended.start()
        ended.join()
        threading.current_thread().name = "renamed"
        ended.name = "ended"
        print("ready")
        input()
    """
    with running(tmp_path, source) as target:
        dump = json.loads(command("dump", target.pid, "--json", cwd=tmp_path).stdout)
    names = {thread["thread_id"]: thread["thread_name"] for thread in dump["threads"]}
    assert names[target.pid] == "renamed"
    assert "ended" not in names.values()
