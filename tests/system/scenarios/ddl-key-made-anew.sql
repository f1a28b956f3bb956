-- While a key is gone, two rows can share it, and the log then cannot be applied by key.
create table whole (id int primary key, v text);
alter table whole replica identity full;
create table widened (a int, b int, v text, constraint narrow primary key (a));
insert into whole values (1, 'old');
insert into widened values (1, 1, 'old');
-- then
begin;
alter table whole drop constraint whole_pkey;
insert into whole values (1, 'new');
delete from whole where v = 'old';
alter table whole add primary key (id);
commit;
-- then
alter table widened drop constraint narrow, add constraint wide primary key (a, b);
insert into widened values (1, 2, 'new');
delete from widened where b = 1;
alter table widened drop constraint wide, add primary key (a);
