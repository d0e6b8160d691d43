"""Views of results: diagnoses, reports for the terminal and as Markdown, JSON, JUnit and diffs."""
