-- Columns that were dropped, or added with a default, before the first run.
create table item (gone_1 int, id int primary key, gone_2 text, note text, gone_3 int);
create table heap (gone int, note text); alter table heap replica identity full;
insert into item values (0, 1, 'x', 'a', 0), (0, 2, 'x', 'b', 0); insert into heap values (0, 'a'), (0, 'b');
alter table item drop gone_1, drop gone_2, drop gone_3, add state text default 'old';
alter table heap drop gone, add state text default 'old';
alter table item alter state set default 'new';
-- then
insert into item (id) values (3); insert into item values (4, null, null); update item set note = 'c' where id = 1;
delete from heap where note = 'a'; update heap set note = 'c';
