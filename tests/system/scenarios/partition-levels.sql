-- Three kinds of partitioning on two levels, with leaves in other schemas and column orders, arrive as one table.
create schema attic;
create table sale (region text, id int, body text, primary key (region, id)) partition by list (region);
create table sale_north partition of sale for values in ('n') partition by hash (id);
create table sale_north_0 partition of sale_north for values with (modulus 2, remainder 0);
create table attic.sale_north_1 partition of sale_north for values with (modulus 2, remainder 1);
create table sale_rest partition of sale default partition by range (id);
create table sale_low (body text, gone int, id int not null, region text not null);
alter table sale_low drop gone, alter body set storage external;
alter table sale_rest attach partition sale_low for values from (minvalue) to (100);
create table sale_high partition of sale_rest default;
create table no_leaves (id int primary key) partition by range (id);
create table trail (day int, note text) partition by range (day);
create table trail_1 partition of trail for values from (0) to (10);
create table trail_2 partition of trail for values from (10) to (20);
alter table trail replica identity full; alter table trail_1 replica identity full; alter table trail_2 replica identity full;
insert into sale select r, i, repeat(r || i, 2000) from unnest('{n,s}'::text[]) r, generate_series(1, 4) i;
insert into trail values (1, 'x'), (1, 'x'), (11, 'x');
-- then
update sale set id = id + 10 where region = 's' and id = 1;
update sale set region = 'n', id = 50 where region = 's' and id = 2;
update sale set region = 'w', id = id + 100 where region = 'n' and id < 3;
insert into sale_low values ('direct', 7, 'e'); delete from sale where id = 4;
update trail_1 set note = 'y' where ctid = (select min(ctid) from trail_1); update trail set day = 2 where day = 11;
