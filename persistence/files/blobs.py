from persistence.files.pools import Pools


class FileBlobs:
    def __init__(self, pools: Pools) -> None:
        pass
