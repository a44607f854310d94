-- What every stage needs to know of a tap. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE taps (
    id               TEXT PRIMARY KEY,
    workspace        TEXT NOT NULL,
    connection_id    TEXT NOT NULL,
    connection       TEXT NOT NULL,
    name             TEXT NOT NULL,
    enabled          BOOLEAN NOT NULL,
    topic            TEXT NOT NULL,
    attached         BOOLEAN NOT NULL,
    start_at_latest  BOOLEAN NOT NULL,
    quarantine_topic TEXT NOT NULL,
    checked_topic    TEXT NOT NULL,
    quarantine_table TEXT NOT NULL,
    shards           BIGINT NOT NULL,
    generation       BIGINT NOT NULL,
    plan_version     BIGINT NOT NULL,
    incarnation      BIGINT NOT NULL DEFAULT 0,
    rewinds          BIGINT NOT NULL DEFAULT 0,
    stopped          TEXT NOT NULL DEFAULT '',
    last_error       TEXT NOT NULL DEFAULT '',
    last_error_at    BIGINT NOT NULL DEFAULT 0,
    commit_seq       BIGINT NOT NULL DEFAULT 0,
    UNIQUE (workspace, connection, name)
);

CREATE TABLE plans (
    tap_id  TEXT NOT NULL,
    version BIGINT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (tap_id, version)
);
