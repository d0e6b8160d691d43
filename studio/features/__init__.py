"""One folder for each thing that the studio can do with a session, beyond running it."""
