-- The target is partitioned too, so rows in different leaves share a ctid.
-- target: same schema
create table trail (day int, note text) partition by range (day);
create table trail_1 partition of trail for values from (0) to (10);
create table trail_2 partition of trail for values from (10) to (20);
alter table trail replica identity full; alter table trail_1 replica identity full; alter table trail_2 replica identity full;
create table sale (id int primary key, n int) partition by hash (id);
create table sale_0 partition of sale for values with (modulus 2, remainder 0);
create table sale_1 partition of sale for values with (modulus 2, remainder 1);
insert into trail values (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');
insert into sale select i, 0 from generate_series(1, 8) i;
-- then
delete from trail where day = 1; update trail set day = 3 where day = 12;
update sale set id = id + 11, n = 1 where id < 5;
