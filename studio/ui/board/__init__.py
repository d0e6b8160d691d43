"""The main screen: its layout, and its commands with a file for each group."""
