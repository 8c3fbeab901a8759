"""The recording file: its records, and reading them back."""
