-- Changes that leave the log's description of the table as it was, or that no row follows.
create table item (id int primary key, a text, b text);
insert into item values (1, 'a1', 'b1'), (2, 'a2', 'b2');
-- then
begin; alter table item rename a to swap; alter table item rename b to a; alter table item rename swap to b; commit;
update item set a = 'after the swap' where id = 1;
-- then
alter table item drop a; alter table item add a text;
-- then
insert into item values (3); alter table item add passing int default 7; update item set b = passing where id = 2; alter table item drop passing;
-- then
alter table item alter b type text using b || '!';
-- then
alter table item add stamp timestamptz default clock_timestamp(); vacuum full item;
