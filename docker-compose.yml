# The deployed form. It answers nobody until a key has been made:
#   docker compose up --build --wait
#   docker compose exec api jointfit keys create admin
# More workers: docker compose up --scale worker=3
name: jointfit

x-jointfit: &jointfit
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  networks: [default, stores]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-stores: &stores
  JOINTFIT_DATABASE_URL: postgresql://jointfit@postgres:5432/jointfit
  # Outside the URL, where some characters would have to be percent-encoded.
  PGPASSWORD: ${POSTGRES_PASSWORD:-jointfit}
  JOINTFIT_BROKER_URL: redis://redis:6379/0

x-after-migration: &after-migration
  migrate: { condition: service_completed_successfully }
  redis: { condition: service_healthy }

services:
  api:
    <<: *jointfit
    command: [jointfit, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *stores
      # Before Docker Engine 28, neighbouring hosts can reach a port that is published on loopback.
      JOINTFIT_REQUIRE_KEY: "true"
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    depends_on: *after-migration
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/health/ready")
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *jointfit
    command: [jointfit, worker, --health-file, /tmp/alive]
    environment:
      <<: *stores
      # Fixed, because each replica would otherwise take every core for its own.
      JOINTFIT_WORKER_CONCURRENCY: ${WORKER_CONCURRENCY:-2}
      JOINTFIT_WORKER_THREADS: ${WORKER_THREADS:-1}
    depends_on: *after-migration
    healthcheck:
      test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
      interval: 10s
      timeout: 5s
      start_period: 30s

  migrate:
    <<: *jointfit
    command: [jointfit, migrate]
    environment: *stores
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:15
    networks: [stores]
    environment:
      POSTGRES_USER: jointfit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-jointfit}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP: while the image makes its first database, a server answers on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, jointfit]
      interval: 2s
      timeout: 5s
      retries: 30

  redis:
    image: redis:7-alpine
    networks: [stores]
    # It holds only wake-up calls, which are sent again if they are lost.
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s
      timeout: 5s
      retries: 30

networks:
  # No other host can route to it.
  stores: { internal: true }

volumes:
  database:
