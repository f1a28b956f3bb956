-- A deferrable primary key is no key: in mid-statement two rows share it.
create table seat (place int primary key deferrable initially deferred, guest text);
alter table seat replica identity full;
insert into seat select i, 'guest ' || i % 2 from generate_series(1, 6) i;
-- then
update seat set place = place + 1;
-- then
begin; update seat set place = 9 - place; insert into seat select * from seat where place = 2;
delete from seat where ctid = (select min(ctid) from seat where place = 2); commit;
