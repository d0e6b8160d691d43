"""Wire formats, retries, fallbacks, spending and the scripted model."""
