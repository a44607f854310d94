-- A load has the load times of its first and its latest message. Those that were stored before have 0.

-- +goose Up
ALTER TABLE shard_loads ADD COLUMN first_time BIGINT NOT NULL DEFAULT 0;
ALTER TABLE shard_loads ADD COLUMN last_time BIGINT NOT NULL DEFAULT 0;
