"""How `jitprof run` stays invisible.

It never imitates Python; it becomes Python, and gets in through `sitecustomize`:

    program.py             what is to be run
    interpreter.py         replaces the launcher by `python PROGRAM`, with site/ on PYTHONPATH
    site/sitecustomize.py  undoes that change, inside the new interpreter
    supervisor.py          records from then until the program exits
    summary_process.py     then starts a child process,
    summarize.py           which prints the summary
"""
