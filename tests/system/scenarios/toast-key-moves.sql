-- A large value that the log leaves out follows its row through swaps and chains of keys.
create table doc (id int primary key, n int, a text, b text);
alter table doc alter a set storage external, alter b set storage external;
insert into doc select i, 0, repeat('a' || i, 3000), repeat('b' || i, 3000) from generate_series(1, 6) i;
-- then
begin; update doc set id = 0 where id = 1; update doc set id = 1 where id = 2; update doc set id = 2 where id = 0; commit;
update doc set id = 30 where id = 3; insert into doc values (3, 0, 'short', repeat('new', 3000)); update doc set n = 1 where id in (3, 30);
delete from doc where id = 4; update doc set id = 4 where id = 5;
-- then
update doc set a = repeat('A', 5000) where id = 6; update doc set id = 7 where id = 6;
update doc set b = repeat('B', 5000) where id = 7; update doc set n = 2 where id = 7;
update doc set a = null where id = 1; update doc set id = 6 where id = 1;
update doc set id = 8 where id = 2; delete from doc where id = 8;
-- then
begin; update doc set n = 3; truncate doc; insert into doc values (7, 0, repeat('x', 5000), null); update doc set id = 4; commit;
