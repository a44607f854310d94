-- Times are Unix milliseconds.

-- +goose Up
ALTER TABLE taps ADD COLUMN paused_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE taps ADD COLUMN held_until BIGINT NOT NULL DEFAULT 0;

-- The greatest generation that a rebuild has begun, so that no number is used twice.
CREATE TABLE generations (
    tap_id TEXT PRIMARY KEY,
    last   BIGINT NOT NULL
);

CREATE TABLE rebuilds (
    id              TEXT PRIMARY KEY,
    tap_id          TEXT NOT NULL,
    workspace       TEXT NOT NULL,
    connection      TEXT NOT NULL,
    tap             TEXT NOT NULL,
    cause           TEXT NOT NULL,
    reasons         TEXT NOT NULL,
    table_ids       TEXT NOT NULL,
    hash            TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    state           TEXT NOT NULL,
    plan_version    BIGINT NOT NULL,
    reconsidered    BOOLEAN NOT NULL,
    generation      BIGINT NOT NULL,
    not_before      BIGINT NOT NULL,
    superseded_by   TEXT NOT NULL,
    message         TEXT NOT NULL,
    failures        BIGINT NOT NULL,
    replayed        BIGINT NOT NULL,
    total           BIGINT NOT NULL,
    updated_at      BIGINT NOT NULL
);

CREATE INDEX rebuilds_of_tap ON rebuilds (tap_id, created_at);
