"""From files to validated cases."""
