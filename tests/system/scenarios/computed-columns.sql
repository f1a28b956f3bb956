-- Stored generated columns in mid-row, over a large value and without a key; identity and serial columns.
create table doc (id bigint generated always as identity (start 10) primary key, size int generated always as (length(body)) stored,
  body text, turn serial, seen int);
alter table doc alter body set storage external;
create table heap (n int, twice int generated always as (n * 2) stored);
alter table heap replica identity full;
insert into doc (body) values (repeat('x', 9000)), (null); insert into heap values (1), (1), (2);
-- then
update doc set seen = 1; update doc set id = default where id = 10; insert into doc (body, turn) values ('abc', -1);
update heap set n = 5 where ctid = (select min(ctid) from heap); delete from heap where n = 2;
