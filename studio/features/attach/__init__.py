"""`studio attach`: from an agent in a project to a suite whose mocks reach its tools. Start at `steps.py`."""
