-- The embeddings of each tap's text. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE vector_indexes (
    tap_id        TEXT PRIMARY KEY,
    model         TEXT NOT NULL,
    stamp         TEXT NOT NULL,
    seq           BIGINT NOT NULL,
    waiting       BIGINT NOT NULL,
    refused       BIGINT NOT NULL,
    problem       TEXT NOT NULL,
    failing_since BIGINT NOT NULL,
    progress_at   BIGINT NOT NULL,
    retry_at      BIGINT NOT NULL,
    sets          TEXT NOT NULL
);
