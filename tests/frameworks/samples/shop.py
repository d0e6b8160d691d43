"""What the real tools reach. Each call leaves a file behind."""

from pathlib import Path


class Declined(Exception):
    pass


def lookup(order):
    Path("real-tool-ran").touch()
    return f"{order} is in Leeds"


def refund(order, amount):
    Path("real-tool-ran").touch()
    if order == "C3":
        raise Declined("the card has expired")
    return f"{amount} paid back for {order}"


def cancel(order):
    Path("real-tool-ran").touch()
    return f"{order} was stopped"
