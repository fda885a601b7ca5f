# The support-bot preset: the provider never sees who your customers are, and the bot still does.
#   scoregate run --preset support-bot --enforce
version: 1

# shadow decides and records, but changes nothing. Pass --enforce, or write enforce here.
mode: shadow

rules:
  # The provider gets a stand-in for each value, and the app gets the real one back, in text and
  # in tool calls. A false alarm comes back unchanged too, so the thresholds are low.
  - name: pseudonymize-pii
    scorer: pii
    action: pseudonymize
    threshold: 0.1
    categories: [person, address, date_of_birth, email, phone, ip_address, passport,
      bank_account, credit_card, iban, us_ssn, au_tfn, br_cpf, ca_sin, cn_resident_id, de_tax_id,
      es_dni, fr_nir, in_aadhaar, in_pan, it_fiscal_code, kr_rrn, mx_curp, nl_bsn, pl_pesel,
      se_personnummer, uk_nhs, uk_nino]
  - {name: pseudonymize-secrets, scorer: secrets, action: pseudonymize, threshold: 0.1}

  - {name: block-prompt-leak, scorer: prompt_leak, action: block}
  - {name: log-prompt-probe, scorer: prompt_probe, action: log}
  - {name: log-refusal, scorer: refusal, action: log}

# Rules on replies judge the restored text, so a plain pii or secrets rule would fire on a
# customer's own details. This one takes only the keys that neither a customer nor a tool gave.
#  - {scorer: secrets, action: redact, channels: [text], ignore_origins: [user, tool]}

# Three tries for the prompt in ten minutes earn a 403 for fifteen. The app has to say who is asking:
# by the request's `user` field, or the x-scoregate-user or x-scoregate-conversation header.
lockouts:
  - {rules: [log-prompt-probe, block-prompt-leak], per: user, after: 3, within: 10m, for: 15m}
  - {rules: [log-prompt-probe, block-prompt-leak], per: conversation, after: 3, within: 10m, for: 15m}

# Your own contact details are no secret, and the model may need to read them.
#scorers:
#  pii: {type: pii, allow: ["+44 20 7946 0321", {regex: '.*@shop\.example'}]}

# The well-known providers are built in. This one would be at http://127.0.0.1:8080/local/v1
#upstreams:
#  local: {url: "http://127.0.0.1:8000"}
