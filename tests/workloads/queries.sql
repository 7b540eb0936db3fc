-- A fixed mix of ordinary work for the sqlite3 shell: inserts, an index, grouping and a join.
CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, price REAL);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 1300000)
INSERT INTO sale
SELECT n, n * 7919 % 200003, printf('item %d', n * 31 % 5003), n % 997 / 10.0 FROM counter;
CREATE INDEX sale_by_customer ON sale (customer);
SELECT item, sum(price) AS total FROM sale GROUP BY item ORDER BY total DESC LIMIT 3;
SELECT count(*) FROM sale a JOIN sale b USING (customer) WHERE a.price < b.price AND a.id % 2 = 0;
