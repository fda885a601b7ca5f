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
  environment:
    REDIS_URL: "redis://:${REDIS_PASSWORD:?see docs/deploy.md}@redis:6379/0"
    APP_TOKEN: "${APP_TOKEN:?see docs/deploy.md}"
    SCOREGATE_CONSOLE_TOKEN: "${SCOREGATE_CONSOLE_TOKEN:?see docs/deploy.md}"
    SCOREGATE_CONSOLE_READ_TOKEN: "${SCOREGATE_CONSOLE_READ_TOKEN:?see docs/deploy.md}"

services:
  gateway:
    <<: *scoregate
    command: [run, --roles, "proxy,console", --workers, "2"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    # The folder is mounted, since a mounted file does not follow an editor's save by renaming.
    volumes: ["./policy:/etc/scoregate:ro", "gateway:/data"]
    ulimits: {nofile: 65536}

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

volumes:
  gateway:
  models:
  redis:
