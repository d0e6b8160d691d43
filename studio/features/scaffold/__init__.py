"""The files that a project starts with: suites, fixtures and editor schemas."""
