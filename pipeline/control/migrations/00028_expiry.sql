-- +goose Up
-- When a token stops working, in Unix milliseconds, or 0 if it never does.
ALTER TABLE tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
