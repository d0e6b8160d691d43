"""The manual of the installed version, a topic at a time."""
