"""The sections that are about PostgreSQL alone. Each needs `--database`."""
