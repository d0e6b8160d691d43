"""Earlier runs: listing them, pinning one as the baseline, and comparing two."""
