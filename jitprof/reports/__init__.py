"""Views and exports: pure functions of a Profile."""
