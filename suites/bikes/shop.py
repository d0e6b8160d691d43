"""The shop's tools, as an environment: each conversation gets a shop of its own."""

from typing import Any


class Shop:
    def __init__(self, bikes: dict[str, int]) -> None:
        self.free = bikes
        self.hires: list[dict[str, Any]] = []

    def call(self, name: str, args: dict[str, Any]) -> Any:
        tools: dict[str, Any] = {"count_bikes": self.count_bikes, "hire_bike": self.hire_bike}
        return tools[name](**args)

    def state(self) -> dict[str, Any]:
        return {"free": self.free, "hires": self.hires}

    def count_bikes(self, kind: str) -> dict[str, int]:
        return {"free": self.free[kind]}

    def hire_bike(self, kind: str, days: int) -> dict[str, int]:
        if not self.free[kind]:
            raise ValueError(f"no {kind} bike is free")
        self.free[kind] -= 1
        self.hires.append({"kind": kind, "days": days})
        return {"left": self.free[kind]}
