-- How far the bytes of erased rows have gone. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE purges (
    erasure_id TEXT NOT NULL,
    tap_id     TEXT NOT NULL,
    part       TEXT NOT NULL,
    workspace  TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    due_at     BIGINT NOT NULL DEFAULT 0,
    dead_at    BIGINT NOT NULL DEFAULT 0,
    gone_at    BIGINT NOT NULL DEFAULT 0,
    waiting    TEXT NOT NULL DEFAULT '',
    state      TEXT NOT NULL DEFAULT '{}',
    PRIMARY KEY (erasure_id, tap_id, part)
);

CREATE INDEX open_purges ON purges (due_at) WHERE gone_at = 0;

-- Requests that a writer rid what it derived from a tap of the rows that the tap no longer has.
CREATE TABLE scrubs (
    id        TEXT PRIMARY KEY,
    writer_id TEXT NOT NULL,
    tap_id    TEXT NOT NULL,
    workspace TEXT NOT NULL
);

-- A pin that an erasure has overridden keeps no file of its version but the metadata, which holds no value.
ALTER TABLE mirror_pins ADD COLUMN overridden BOOLEAN NOT NULL DEFAULT FALSE;
