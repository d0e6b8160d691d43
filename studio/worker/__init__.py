"""The process that runs evals for the UI, and the typed messages between the two."""
