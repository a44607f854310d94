CREATE TABLE customers (id integer PRIMARY KEY, email text NOT NULL);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer REFERENCES customers, total numeric(10, 2), note text);

INSERT INTO customers VALUES (1, 'ana@example.com'), (2, 'bo@example.com');
INSERT INTO orders VALUES (10, 1, 19.99, 'Ring twice'), (11, 2, 5.25, NULL);
