CREATE ROLE shopdb_debezium LOGIN REPLICATION PASSWORD 'change-me';
GRANT SELECT ON customers, orders TO shopdb_debezium;
CREATE PUBLICATION for_taplake FOR TABLE customers, orders;
ALTER TABLE orders REPLICA IDENTITY FULL;
