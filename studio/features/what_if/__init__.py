"""Conversations that the user steers, and the fixtures that keep them."""
