from persistence.postgres.database import Database


class PostgresBlobs:
    def __init__(self, db: Database) -> None:
        pass
