# A starting point. The running processes pick up changes to it.
version: 1
mode: shadow
redis_url: "${REDIS_URL}"
# Only the consoles connect, with the password in PGPASSWORD.
store_url: postgresql://scoregate@postgres:5432/scoregate

# Beyond loopback, every request needs an app's token.
apps:
  app: {tokens: ["${APP_TOKEN}"]}

rules:
  - {scorer: prompt_leak, action: block}
  - {scorer: secrets, action: redact, channels: [text]}
  - {scorer: pii, action: log}
  - {scorer: refusal, action: log}

# These two have to fit the proxy's memory limit and PostgreSQL's volume.
limits: {memory_bytes: 536870912}
retention: {days: 30, size: 10GiB}
