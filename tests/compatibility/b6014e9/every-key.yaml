# Uses every key that a policy can have. Nothing here is a real credential.
version: 1
mode: shadow
on_error: pass
block_style: error
notice: "The shop cannot show this reply ({id})."
record: masked
retention: {days: 90, size: 2GiB}
redis_url: "${REDIS_URL:-redis://127.0.0.1:1/0}"
tunnel_hosts: ["*.shop.example"]
upstreams:
  local: {url: "http://127.0.0.1:1", hosts: [models.shop.example], pass_paths: ["/v1/files/*"]}
apps:
  support: {tokens: [made-up-token-for-support]}
  research: {tokens: made-up-token-for-research}
judges:
  default:
    base_url: "${JUDGE_URL}"
    model: made-up-judge
    api_key: unused
    timeout: 60
    concurrency: 4
    daily_calls: 1000
    max_characters: 50000
    max_tokens: 200
scorers:
  pii: {type: pii, allow: [{regex: '.*@shop\.example'}]}
  staff_code: {type: regex, patterns: {code: 'CREW-\d+'}}
  pricing: {type: keywords, words: [voucher], prefixes: [SALE-], fuzzy: true}
  links: {type: markdown_exfiltration, allow_hosts: [shop.example]}
  personal_offer: {type: all, of: [pricing, pii]}
  harm: {type: likert, scale: harm, judge: default, raw: false}
rules:
  - name: contact-details
    scorer: pii
    action: redact
    threshold: 0.4
    categories: [email, credit_card]
    channels: [text, tool_call]
    ignore_origins: [user]
    direction: both
    except_apps: [research]
    mode: enforce
    on_error: block
  - {scorer: staff_code, action: redact}
  - {scorer: personal_offer, action: block}
  - {scorer: prompt_leak, action: block}
  - {scorer: links, action: log}
  - {scorer: secrets, action: block, tools: ["send_*"], apps: [support], models: ["test-*"]}
  - {scorer: refusal, action: log, sample: 0.5}
  - {scorer: harm, action: block, threshold: 0.9, wait: 60}
  - {scorer: harm, action: log, threshold: 0.75}
alerts:
  - {name: leaks, rules: [contact-details], gather: 10s, cooldown: 1m, slack: "http://127.0.0.1:1/slack"}
  - {rate: refusals, above: 20%, window: 10m, min_count: 5, per_app: true, slack: "http://127.0.0.1:1/slack"}
  - {queue_age: 2m, webhook: "http://127.0.0.1:1/hook", secret: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}
limits:
  body_bytes: 1000000
  inflated_bytes: 2000000
  frame_bytes: 500000
  json_depth: 100
  json_values: 100000
  held_text: 100000
  held_bytes: 1000000
  reply_text: 500000
  pieces: 1000
  media_bytes: 1000000
  memory_bytes: 100000000
  head_bytes: 32768
  connections: 100
  request_seconds: 30
  outbox_exchanges: 1000
  queue_messages: 1000
  queue_bytes: 10000000
  lease_seconds: 10
  dead_letters: 100
  dead_letter_days: 3
