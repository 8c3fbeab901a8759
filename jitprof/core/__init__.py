"""The binding to libjitprof, the one patcher of Python objects and the one checked reader."""
