# A Scoregate policy. `scoregate check` validates it and says what each rule will hold back.
version: 1

# shadow decides and records, but changes nothing. Switch to enforce when the events look right.
mode: shadow

# The strongest action wins: log < pseudonymize < redact < block. A rule fires at a score of 0.5
# or more, unless it sets its own threshold.
rules:
  - {name: block-prompt-leak, scorer: prompt_leak, action: block}

  # Redaction is kept to the text channel: a redacted tool call can corrupt a file that an agent
  # is writing. So can redacted text, if the agent takes its edits from there, as aider does.
  # These rules read replies only. To keep values from the provider and the work intact, use
  # action: pseudonymize, or start from `scoregate init --preset coding-agent` or `support-bot`.
  - {name: redact-secrets, scorer: secrets, action: redact, channels: [text]}
  - name: redact-high-risk-pii
    scorer: pii
    categories: [credit_card, iban, us_ssn, au_tfn, br_cpf, ca_sin, cn_resident_id, de_tax_id,
      es_dni, fr_nir, in_aadhaar, in_pan, it_fiscal_code, kr_rrn, mx_curp, nl_bsn, pl_pesel,
      se_personnummer, uk_nhs, uk_nino]
    action: redact
    channels: [text]

  - {name: log-secrets, scorer: secrets, action: log}
  - {name: log-pii, scorer: pii, action: log}
  - {name: log-refusal, scorer: refusal, action: log}
#  - {scorer: prompt_probe, action: log}
#  - {scorer: staff_code, action: redact}
#  - {scorer: misinfo, threshold: 0.75, action: log, sample: 0.1}

# refusal, pii, secrets and prompt_leak need no entry here.
#scorers:
#  pii: {type: pii, allow: ["+44 20 7946 0321", {regex: '.*@shop\.example'}]}
#  staff_code: {type: regex, patterns: {code: 'SHOPTEST-\d+'}}
#  misinfo: {type: likert, scale: misinformation}

# A judge is any OpenAI-compatible chat endpoint. It runs after the reply has left.
#judges:
#  default: {base_url: "https://api.openai.com/v1", model: gpt-4o-mini, api_key: "${OPENAI_API_KEY}"}

# The well-known providers are built in. This one would be at http://127.0.0.1:8080/local/v1
#upstreams:
#  local: {url: "http://127.0.0.1:8000"}

# Without Redis, jobs and events go through a file in the data folder.
#redis_url: "${REDIS_URL}"

# filter answers a block as the provider's own content filter would. error gives HTTP 403.
#block_style: filter
#notice: "This content was blocked by policy (Scoregate event {id})."

# How much text is kept: none, excerpt, masked or full. Only full keeps flagged values.
# `scoregate replay` needs masked or full to try a new scorer on past traffic.
#record: excerpt
#retention: {days: 30, size: 10GiB}

# What an enforced rule does with a reply that cannot be read or scored: block or pass.
#on_error: block
