"""How `jitprof run` starts a program without changing it.

It executes a plain Python, and gets in through `sitecustomize`:

    flags.py               parses the flags
    program.py             tells what is to be run
    console_script.py      finds a command on PATH, and the Python that it asks for
    environments.py        checks that Python, if it is not this one
    interpreter.py         replaces the launcher by `python PROGRAM`, with site/ on PYTHONPATH
    handover_windows.py    or, with no exec, runs that as its child
    site/sitecustomize.py  undoes that change, inside the new interpreter
    supervisor.py          records from then until the program exits
    summary_process.py     then starts a child process,
    summarize.py           which prints the summary

With `--subprocesses`, child_site/sitecustomize.py is the way into the Pythons that it starts.
"""
