"""Users' own code: the processes that host it and the gateway that it calls."""
