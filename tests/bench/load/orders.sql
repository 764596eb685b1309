-- Joins, groups and sorts one table, for ever.
CREATE TABLE orders AS
WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 50000)
SELECT id, id * 7919 % 5000 AS customer, printf('item-%d', id % 997) AS item FROM ids;
CREATE INDEX by_customer ON orders(customer);

WITH RECURSIVE rounds(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rounds)
SELECT (SELECT a.item FROM orders a JOIN orders b USING (customer) WHERE a.id % 10 = n % 10 AND b.item LIKE '%7%'
        GROUP BY a.item ORDER BY count(DISTINCT b.item) DESC)
FROM rounds;
