"""Making a process that never imported jitprof listen for a while, through `sys.remote_exec`.

client_linux.py  writes a script for the process, and holds a shared lock on it
script.py        that script, which imports jitprof
listener.py      listens until no client holds the lock, however the last one ended
"""
