"""Other tools' formats, each a module with `export(profile, options)`.

That returns the file's bytes, whole or in pieces, or raises a `JitprofError` if the format cannot
hold the profile.
"""
