-- Without a key, rows are told apart by their exact values: -0 from 0, 1.0 from 1.00, null from empty.
create table heap (f float8, n numeric, t text, j json, big text);
alter table heap replica identity full, alter big set storage external;
insert into heap (f, n) values (0, 1.0), ('-0', 1.0), (0, 1.00), ('NaN', 'NaN'), ('NaN', 'NaN'), (0.30000000000000004, 0), (0.3, 0);
insert into heap (t, j) values ('', null), (null, null), (null, null), ('j', '{"a":1}'), ('j', '{"a": 1}');
insert into heap (t, big) select 'big', repeat('z', 9000) || i / 3 from generate_series(1, 5) i;
-- then
delete from heap where f::text = '-0'; delete from heap where f > 0.3 and f < 1;
update heap set t = 'scale' where n::text = '1.00';
delete from heap where ctid = (select max(ctid) from heap where f = 'NaN');
delete from heap where j::text = '{"a": 1}'; delete from heap where t = '';
update heap set f = 1 where ctid in (select ctid from heap where big like '%1' limit 2);
-- then
update heap set t = t;
insert into heap (t) select 'twin' from generate_series(1, 5);
delete from heap where ctid in (select ctid from heap where t = 'twin' limit 3);
delete from heap where ctid = (select min(ctid) from heap where num_nonnulls(f, n, t, j, big) = 0);
update heap set f = 2 where f = 1; update heap set f = 1 where f = 2;
-- then
begin; delete from heap where t = 'twin'; truncate heap; insert into heap (t) values ('twin'), ('twin'); commit;
delete from heap where ctid = (select min(ctid) from heap);
