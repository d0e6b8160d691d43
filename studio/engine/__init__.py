"""The conversation loop, mocks, loop guard and finalization."""
