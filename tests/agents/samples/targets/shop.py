"""What the agents of all frameworks share. Each module's `converse` is how an app would run its agent alone."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(16)


@dataclass
class Customer:
    name: str = "a guest"
    tier: int = 0


class Receipt(BaseModel):
    status: str


def greeting(customer):
    return f"Serve {customer.name}, of tier {customer.tier + 1}."


def really(result):
    Path("real-tool-ran").touch()
    return result
