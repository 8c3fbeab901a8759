"""Views and exports: pure functions of a Profile that is not folded yet."""
