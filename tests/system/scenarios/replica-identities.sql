-- The key is an index in another column order, with included columns, or a primary key under FULL.
create table by_index (id int primary key, b text not null, a int not null, extra int);
create unique index by_index_key on by_index (a, b) include (extra);
alter table by_index replica identity using index by_index_key;
create table covering (id int, extra text, primary key (id) include (extra));
create table whole (id int primary key, doc json);
alter table whole replica identity full;
insert into by_index values (1, 'x', 1, null), (2, 'y', 1, null);
insert into covering values (1, null), (2, 'b');
insert into whole values (1, '{}'), (2, null);
-- then
begin; update by_index set id = 0 where id = 1; update by_index set id = 1 where id = 2; update by_index set id = 2 where id = 0; commit;
update by_index set a = 2, extra = 5 where b = 'x';
update covering set extra = 'a' where id = 1; update whole set id = 3 where id = 1; update whole set doc = '[]';
-- then
delete from by_index where a = 2; delete from covering where id = 1; delete from whole where id = 3;
