"""The interface for JIT authors: regions, rules, virtual functions, states and trampolines."""
