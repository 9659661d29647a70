"""What a host found when it was asked for a checkout's sessions."""


class Listing:
    """Transcripts that may be a checkout's, by session id."""

    def __init__(self, paths: dict[str, str], *, complete: bool) -> None:
        self.paths = paths
        self.complete = complete
