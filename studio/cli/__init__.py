"""Commands and wiring. Imports are lazy, so that each command pays only for what it uses."""
