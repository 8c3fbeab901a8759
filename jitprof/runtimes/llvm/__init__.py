"""What the runtimes that are built on LLVM share."""
