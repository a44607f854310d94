-- Erasures, and the keyed digests that keep their keys out. Times are Unix milliseconds.

-- +goose Up
ALTER TABLE taps ADD COLUMN erasures_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE shard_loads ADD COLUMN erased BIGINT NOT NULL DEFAULT 0;

-- secret is the location of a file in the warehouse. Without that file, a digest says nothing of its key.
CREATE TABLE erasure_lists (
    tap_id       TEXT PRIMARY KEY,
    secret       TEXT NOT NULL,
    last         BIGINT NOT NULL DEFAULT 0,
    changed_at   BIGINT NOT NULL DEFAULT 0,
    leased_until BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE erasures (
    id           TEXT NOT NULL,
    tap_id       TEXT NOT NULL,
    workspace    TEXT NOT NULL,
    connection   TEXT NOT NULL,
    tap          TEXT NOT NULL,
    number       BIGINT NOT NULL,
    requested_at BIGINT NOT NULL,
    n_keys       BIGINT NOT NULL,
    messages     BIGINT NOT NULL,
    listed       BIGINT NOT NULL,
    dropped      BIGINT NOT NULL DEFAULT 0,
    removed_at   BIGINT NOT NULL DEFAULT 0,
    failure      TEXT NOT NULL DEFAULT '',
    generation   BIGINT NOT NULL DEFAULT 0,
    shards_done  BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tap_id, number)
);

CREATE INDEX erasures_of_workspace ON erasures (workspace, requested_at);

CREATE TABLE erased_keys (
    tap_id       TEXT NOT NULL,
    number       BIGINT NOT NULL,
    plan_version BIGINT NOT NULL,
    digests      BYTEA,
    places       BYTEA,
    PRIMARY KEY (tap_id, number)
);
