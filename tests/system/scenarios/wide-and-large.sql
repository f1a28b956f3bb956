-- A row of 1,600 columns, and values larger than any buffer.
select format('create table wide (id int primary key, %s)', string_agg(format('c%s smallint', i), ', ')) from generate_series(1, 1599) i \gexec
create table large (id int primary key, n int, raw bytea);
insert into wide (id, c1, c1599) values (1, 1, 1599);
insert into large values (1, 0, convert_to(repeat('copied', 2000000), 'UTF8'));
-- then
insert into wide (id, c800) values (2, 800); update wide set c1598 = 1 where id = 1;
insert into large values (2, 0, convert_to(repeat('streams', 10000000), 'UTF8'));
update large set n = 1;
