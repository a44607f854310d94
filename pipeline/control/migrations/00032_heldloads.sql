-- Every status and every scrape of the metrics asks for each tap's held loads, and a tap keeps all of its loads.

-- +goose Up
CREATE INDEX held_loads ON shard_loads (tap_id, generation, load_id) WHERE state = 'held';
