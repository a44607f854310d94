-- How far publish has come. Times are Unix seconds.

-- +goose Up
CREATE TABLE publications (
    tap_id       TEXT PRIMARY KEY,
    workspace    TEXT NOT NULL,
    generation   BIGINT NOT NULL,
    plan_version BIGINT NOT NULL,
    seq          BIGINT NOT NULL,
    derived_seq  BIGINT NOT NULL,
    due_at       BIGINT NOT NULL,
    index_stamp  TEXT NOT NULL
);

CREATE TABLE search_indexes (
    tap_id TEXT PRIMARY KEY,
    stamp  TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    files  TEXT NOT NULL
);
