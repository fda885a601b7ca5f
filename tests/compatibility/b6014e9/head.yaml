scorers:
  refunds: {type: embedding_classifier, head: head.json, abstain_band: null}
rules:
  - {scorer: refunds, action: log}
