-- Tables trade names, are replaced, change their key and are renamed.
create table blue (id int primary key, n int not null); create table green (id int primary key, n int not null);
insert into blue values (1, 10); insert into green values (2, 20);
-- then
begin; alter table blue rename to swap; alter table green rename to blue; alter table swap rename to green; commit;
insert into blue values (3, 30);
-- then
drop table green; create table green (id int primary key, n int not null); insert into green values (4, 40);
-- then
alter table blue drop constraint green_pkey, add primary key (n); insert into blue values (3, 31); update blue set id = 9 where n = 30;
-- then
alter table green rename to teal; insert into teal values (5, 50);
