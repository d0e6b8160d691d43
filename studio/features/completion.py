"""What may be typed next in a fixture or a suite."""

from studio.session.session import Session


class Completing:
    def __init__(self, session: Session) -> None:
        self._session = session
