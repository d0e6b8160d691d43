"""The parts that screens are made of. They are given state, and post messages."""
