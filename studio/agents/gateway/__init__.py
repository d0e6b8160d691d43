"""The server on loopback that the code of an agent calls as its model, and for the results of its tools."""
