"""Writing users' files: init, import, editor schemas and fixture edits."""
