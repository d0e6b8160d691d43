"""The eval studio. Custom scorers and agent factories import from `studio.api`."""
