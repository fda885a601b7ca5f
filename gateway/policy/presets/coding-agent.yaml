# The coding-agent preset: the provider never sees your keys, and the agent's files stay right.
#   scoregate exec --preset coding-agent --enforce -- AGENT
version: 1

# shadow decides and records, but changes nothing. Pass --enforce, or write enforce here.
mode: shadow

# No rule redacts, since a [REDACTED:...] marker would end up in the agent's files.
# No rule names pii or prompt_leak: test cards, dummy addresses, commit authors and quotations
# of the project's instructions are ordinary in a repository.
rules:
  # The provider gets a stand-in for each key, token and password in the prompt, a file or a
  # command's output. The agent gets the real value back wherever the model uses the stand-in.
  # 0.3 takes in weak passwords, such as a phrase or a number. Placeholders score less, and stay.
  - {name: pseudonymize-secrets, scorer: secrets, action: pseudonymize, threshold: 0.3}

  # Rules on replies judge the restored text. This one keeps a real key out of a web address or a
  # search. A signed link that you gave the agent yourself can still be fetched.
  # It does not cover the shell, which needs real keys to do its work.
  - name: block-secrets-to-web
    scorer: secrets
    action: block
    tools: [WebFetch, WebSearch, web_fetch, web_search, google_web_search, webfetch, websearch]
    ignore_origins: [user]

# For a repository that holds real customers' data:
#  - {scorer: pii, categories: [email, phone, credit_card, iban, us_ssn], action: pseudonymize}

# The well-known providers are built in. This one would be at http://127.0.0.1:8080/local/v1
#upstreams:
#  local: {url: "http://127.0.0.1:8000"}
