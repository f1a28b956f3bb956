-- TRUNCATE among other changes: repeated, rolled back, and of several tables at once.
create table a (id serial primary key, note text);
create table b (id int primary key, a int references a);
create table c (id int primary key);
insert into a (note) values ('x'), ('y'); insert into b values (1, 1); insert into c values (1);
-- then
update a set note = 'before'; truncate a, b restart identity; insert into a (note) values ('between');
begin; truncate a cascade; insert into a values (1, 'after'); savepoint s; truncate a, b, c; rollback to s; insert into b values (1, 1); commit;
begin; truncate c; rollback;
-- then
delete from c; insert into c values (1); truncate c;
