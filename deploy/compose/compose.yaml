# Needs a .env file beside it: see docs/deploy.md.
name: scoregate

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-scoregate: &scoregate
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile, args: {EXTRAS: "${EXTRAS:-}"}}
  init: true
  tmpfs: [/tmp]
  # Longer than --grace, so that the bus is flushed before the kill.
  stop_grace_period: 45s
  # Started, not healthy: traffic does not wait for Redis.
  depends_on: [redis]
  # Any other variable that the policy names, such as a judge's key, goes in .env too.
  env_file: .env
  environment: &variables
    REDIS_URL: "redis://:${REDIS_PASSWORD:?see docs/deploy.md}@redis:6379/0"
    # `env_file` would hand the database's password to the proxies and workers too.
    POSTGRES_PASSWORD: ""
    APP_TOKEN: "${APP_TOKEN:?see docs/deploy.md}"
    SCOREGATE_CONSOLE_TOKEN: "${SCOREGATE_CONSOLE_TOKEN:?see docs/deploy.md}"
    SCOREGATE_CONSOLE_READ_TOKEN: "${SCOREGATE_CONSOLE_READ_TOKEN:?see docs/deploy.md}"
    SCOREGATE_HASH_KEY: "${SCOREGATE_HASH_KEY:?see docs/deploy.md}"

x-proxy: &proxy
  <<: *scoregate
  command: [run, --roles, proxy]
  # The folder is mounted, since a mounted file does not follow an editor's save by renaming.
  # The proxies share /data, so that they sign with one CA.
  volumes: ["./policy:/etc/scoregate:ro", "proxies:/data"]
  ulimits: {nofile: 65536}

x-console: &console
  <<: *scoregate
  command: [run, --roles, console]
  depends_on: [redis, postgres]
  environment:
    <<: *variables
    PGPASSWORD: "${POSTGRES_PASSWORD:?see docs/deploy.md}"
  # /data is each console's own spool. The events are in PostgreSQL.
  volumes: ["./policy:/etc/scoregate:ro", /data]

services:
  proxy-1:
    <<: *proxy
    ports: ["127.0.0.1:8080:8080"]
  proxy-2:
    <<: *proxy
    ports: ["127.0.0.1:8090:8080"]

  console-1:
    <<: *console
    ports: ["127.0.0.1:8081:8081"]
  console-2:
    <<: *console
    ports: ["127.0.0.1:8091:8081"]

  worker:
    <<: *scoregate
    command: [run, --roles, worker]
    deploy: {replicas: 2}
    # /data is each worker's own spool.
    volumes: ["./policy:/etc/scoregate:ro", /data, "models:/models"]

  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    # The password goes in on standard input, so it is in no process's arguments.
    command:
      - sh
      - -c
      - |
        exec redis-server - --appendonly yes --save "" --maxmemory 1gb --maxmemory-policy noeviction <<END
        requirepass "$$REDISCLI_AUTH"
        END
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD:?see docs/deploy.md}"}
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD-SHELL, "redis-cli ping | grep -q PONG"], interval: 15s}

  postgres:
    <<: *confined
    image: postgres:17-alpine
    user: postgres
    environment:
      POSTGRES_USER: scoregate
      POSTGRES_DB: scoregate
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?see docs/deploy.md}"
    tmpfs: [/tmp, /var/run/postgresql]
    shm_size: 256m
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=scoregate], interval: 15s}

volumes:
  proxies:
  models:
  postgres:
  redis:
