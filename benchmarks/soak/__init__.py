"""Mixed load on two replicas, through a rolling upgrade and a failover, with every answer checked."""
