"""The fixture list and the five panes. Each is a view of the ScreenState."""
