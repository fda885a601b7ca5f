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
