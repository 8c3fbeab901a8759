"""One adapter per runtime. Each registers code as any JIT author would."""
