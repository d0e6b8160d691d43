"""The commands of the main screen, each a function of the board."""
