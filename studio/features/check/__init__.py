"""`studio check`: validates a project's files, with no model call."""
