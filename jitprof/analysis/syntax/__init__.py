"""What the source of a compiled function, and the types of its variables, say of its loops."""
