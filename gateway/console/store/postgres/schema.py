"""The event store's tables in PostgreSQL. They have the same columns as SQLite's."""

SCHEMA = "scoregate"

# Times and ids are compared byte by byte, whatever the database's locale.
_TEXT = 'text COLLATE "C"'

_VERSION_1 = f"""
-- One row. Every write locks it first. `bytes` is the size that retention goes by.
CREATE TABLE store (version integer NOT NULL, bytes bigint NOT NULL);
INSERT INTO store VALUES (0, 0);

CREATE TABLE events (
    seq bigint PRIMARY KEY, id {_TEXT} NOT NULL UNIQUE, time {_TEXT} NOT NULL,
    kind integer NOT NULL, body bytea NOT NULL)
    -- Pages are found from indexes alone, which is quick only where a vacuum has been.
    WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX events_by_time ON events (time, seq) INCLUDE (kind);
CREATE INDEX events_by_kind ON events (kind, time, seq);
CREATE TABLE texts (event bigint PRIMARY KEY, body text NOT NULL);

-- A whole kind can be too long for the key of an index. The write lock keeps kinds unique.
CREATE TABLE kinds (
    kind integer PRIMARY KEY, app {_TEXT} NOT NULL, model {_TEXT} NOT NULL,
    upstream {_TEXT} NOT NULL, policy {_TEXT} NOT NULL, action {_TEXT} NOT NULL,
    leak boolean NOT NULL, escaped boolean NOT NULL, refusal boolean NOT NULL,
    scanned boolean NOT NULL, enforced boolean NOT NULL, pseudonymized boolean NOT NULL,
    markers_returned boolean NOT NULL,
    rule {_TEXT} NOT NULL, scorer {_TEXT} NOT NULL, category {_TEXT} NOT NULL,
    app_group {_TEXT} NOT NULL, model_group {_TEXT} NOT NULL);
CREATE INDEX kinds_by_facets ON kinds (model, policy, app, action, leak);
CREATE TABLE names (field {_TEXT} NOT NULL, name {_TEXT} NOT NULL, PRIMARY KEY (field, name));

CREATE TABLE identities (
    seq bigint PRIMARY KEY, time {_TEXT} NOT NULL, kind integer NOT NULL, leak boolean NOT NULL,
    "user" {_TEXT}, conversation {_TEXT}, trace_id {_TEXT}, inferred boolean NOT NULL)
    WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX identities_by_user ON identities ("user", time, seq) INCLUDE (kind)
    WHERE "user" IS NOT NULL;
CREATE INDEX identities_by_conversation ON identities (conversation, time, seq)
    INCLUDE (kind, "user") WHERE conversation IS NOT NULL;
CREATE INDEX identities_by_trace_id ON identities (trace_id, time, seq) WHERE trace_id IS NOT NULL;
CREATE INDEX identities_leaking ON identities (time) INCLUDE (kind, "user", conversation, inferred)
    WHERE leak;

CREATE TABLE sightings (
    digest {_TEXT}, time {_TEXT}, seq bigint, kind integer NOT NULL,
    PRIMARY KEY (digest, time, seq) INCLUDE (kind));
CREATE TABLE digests (
    digest {_TEXT} PRIMARY KEY, count bigint NOT NULL, scorer text NOT NULL, category text,
    last {_TEXT} NOT NULL);

CREATE TABLE rule_scores (
    rule {_TEXT}, time {_TEXT}, seq bigint, kind integer NOT NULL, value double precision NOT NULL,
    PRIMARY KEY (rule, time, seq) INCLUDE (kind, value))
    WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX rule_scores_by_value ON rule_scores (rule, kind, value) INCLUDE (time, seq)
    WHERE value > 0;
CREATE TABLE score_peaks (
    rule {_TEXT}, kind integer, value double precision NOT NULL, PRIMARY KEY (rule, kind));

CREATE TABLE traffic (
    grain integer, bucket bigint, app {_TEXT}, model {_TEXT}, outcome integer, n bigint NOT NULL,
    PRIMARY KEY (grain, bucket, app, model, outcome));
CREATE TABLE latency (
    grain integer, bucket bigint, bin integer, n bigint NOT NULL, PRIMARY KEY (grain, bucket, bin));
CREATE TABLE checks (
    grain integer, bucket bigint, rule {_TEXT}, bin integer, outcome integer, n bigint NOT NULL,
    PRIMARY KEY (grain, bucket, rule, bin, outcome));

CREATE TABLE labels (
    event bigint, rule {_TEXT}, scorer {_TEXT}, label text NOT NULL, time {_TEXT} NOT NULL,
    flagged boolean NOT NULL, PRIMARY KEY (event, rule, scorer));
CREATE TABLE policies (hash {_TEXT} PRIMARY KEY, loaded {_TEXT} NOT NULL, body text NOT NULL);
CREATE TABLE reports (
    event_id {_TEXT}, job_id {_TEXT}, received double precision NOT NULL, body text,
    PRIMARY KEY (event_id, job_id));
CREATE INDEX reports_waiting ON reports (received) WHERE body IS NOT NULL;

-- What consoles share, through `coordinator`. A table that is filled here always has that one row.
CREATE TABLE changes (
    position bigint PRIMARY KEY, written timestamptz NOT NULL DEFAULT now(),
    event text NOT NULL, before text, report text);
CREATE TABLE change_count (n bigint NOT NULL);
INSERT INTO change_count VALUES (0);
CREATE TABLE statuses (
    process {_TEXT} PRIMARY KEY, time double precision NOT NULL, received timestamptz NOT NULL,
    body text NOT NULL);
CREATE TABLE sign_ins (store_id text NOT NULL, secret text NOT NULL, revision bigint NOT NULL);
INSERT INTO sign_ins VALUES (gen_random_uuid(), concat(gen_random_uuid(), gen_random_uuid()), 0);
CREATE TABLE sign_outs (digest {_TEXT} PRIMARY KEY, expires bigint NOT NULL);
CREATE TABLE alert_lease (
    holder text NOT NULL, beat bigint NOT NULL,
    position bigint NOT NULL, monitors text NOT NULL, unsent text NOT NULL);
INSERT INTO alert_lease VALUES ('', 0, 0, '{{}}', '[]');
"""

MIGRATIONS: tuple[str, ...] = (_VERSION_1,)
"""Migration N takes the schema from format version N to N + 1."""
