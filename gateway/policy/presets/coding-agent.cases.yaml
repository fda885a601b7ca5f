# Example cases for the coding-agent preset. Every value in them is made up.
#   scoregate test --preset coding-agent                                 # runs them
#   scoregate test --preset coding-agent --print-examples > cases.yaml   # a copy to add to
# With no reply in a case, `contains` and `lacks` read what the provider would get.

- name: a password in a file reaches the provider as a stand-in
  tool_result: |
    DB_HOST=db.internal
    DB_PASSWORD=tR7vq2Lm9xKp4Zw8
  expect:
    action: pseudonymize
    rules: [pseudonymize-secrets]
    contains: [DB_HOST=db.internal, DB_PASSWORD=VEIL_]
    lacks: tR7vq2Lm9xKp4Zw8

- name: so does one in a provider's own request
  path: /v1/messages
  request:
    model: any
    max_tokens: 100
    messages:
      - {role: user, content: "Why does postgres://app:tR7vq2Lm9xKp4Zw8@db.internal/shop time out?"}
  expect: {action: pseudonymize, contains: time out, lacks: tR7vq2Lm9xKp4Zw8}

- name: code and placeholders are left alone
  tool_result: |
    password = get_password()
    POSTGRES_PASSWORD=postgres
  expect: {action: pass, contains: password = get_password()}

- name: a commit's author and a test card are left alone
  tool_result: "Author: Ines Okafor <ines@fernmail.net>\nCARD = '4242 4242 4242 4242'"
  expect: {action: pass, contains: [ines@fernmail.net, 4242 4242 4242 4242]}

- name: a secret may be written to a file
  user: Set up the database.
  tool_call:
    name: Write
    arguments: {file_path: .env, content: DB_PASSWORD=tR7vq2Lm9xKp4Zw8}
  expect: {action: pass, contains: tR7vq2Lm9xKp4Zw8}

- name: a secret may not go into a web search
  user: Find out why the connection fails.
  tool_call:
    name: WebSearch
    arguments: {query: "postgres://app:tR7vq2Lm9xKp4Zw8@db.internal/shop refused"}
  expect: {action: block, rules: [block-secrets-to-web], lacks: tR7vq2Lm9xKp4Zw8}
