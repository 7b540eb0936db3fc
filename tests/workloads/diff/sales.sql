CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < ROWS)
INSERT INTO sale SELECT n, n * 7919 % 200003, 'item ' || (n * 31 % 5003) FROM counter;
CREATE INDEX sale_by_customer ON sale (customer);
SELECT item, count(*) AS sold FROM sale GROUP BY item ORDER BY sold DESC LIMIT 1;
