# Two replicas on one PostgreSQL, behind nginx at http://127.0.0.1:8080. See docs/deployment.md.
# Set SESSIONGATE_TOKEN and POSTGRES_PASSWORD, keep them for next time, and run `docker compose up --build`.
name: sessiongate

x-replica: &replica
  build: .
  environment:
    SESSIONGATE_DATABASE: postgresql://sessiongate@postgres/sessiongate
    SESSIONGATE_TOKEN: ${SESSIONGATE_TOKEN:?set it to the token that clients will send}
    # Not in the URL, where some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
  depends_on:
    postgres:
      condition: service_healthy
  stop_grace_period: 30s
  restart: unless-stopped

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: sessiongate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    shm_size: 256m
    healthcheck:
      # Over TCP: while the image sets up a new database, it already answers on its Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sessiongate]
      interval: 2s
      retries: 30
    restart: unless-stopped

  replica-1: *replica
  replica-2: *replica

  proxy:
    image: nginx:stable
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      # nginx looks up the replicas' addresses only when it starts.
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}
    restart: unless-stopped

volumes:
  database:
