def add_defaults(tool_name: str, response: dict) -> dict:
    """Lets a fixture write only the fields that matter to it."""
    return {"currency": "EUR", "refunded_at": None, **response}
