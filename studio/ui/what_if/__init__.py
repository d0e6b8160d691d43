"""The commands and screens with which the user steers a conversation."""
