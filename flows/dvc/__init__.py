"""The only code that calls DVC. It does so in-process, on the workspace in the current directory."""
