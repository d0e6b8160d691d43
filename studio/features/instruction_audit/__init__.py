"""Which lines of an agent's instructions its fixtures test."""
