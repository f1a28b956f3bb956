-- The ends of each everyday type's range, by copy, insert, update and delete. No type here needs a stream in text.
create table number (id int primary key, s smallint, i int, b bigint, r real, d float8, fixed numeric(20,6), free numeric);
insert into number values
  (1, 32767, -2147483648, 9223372036854775807, '-0', 5e-324, -99999999999999.999999, '-Infinity'),
  (2, -32768, 2147483647, -9223372036854775808, 3.4028235e38, 0.30000000000000004, 'NaN', 1e-1000),
  (3, 0, 0, 0, 'Infinity', 'NaN', 0, 0.000), (4, null, null, null, 16777217, '-0', 0.000001, 1e1000);
create table moment (id int primary key, d date, ts timestamp, tz timestamptz, coarse timestamp(0), at time, span interval);
insert into moment values
  (1, '4713-01-01 BC', '4713-01-01 BC', '1883-11-18 12:00 America/New_York', '2024-02-29 23:59:59.6', '24:00', '-1 day +1 microsecond'),
  (2, '5874897-12-31', '-infinity', 'infinity', 'epoch', '00:00:00.000001', '178000000 years'),
  (3, '2003-02-01', '1999-12-31 23:59:59.999999', '2000-01-01 00:00+00', null, null, '-1 mon +30 days -2000000000 hours');
create table word (id int primary key, t text, v varchar(4), c char(4), raw bytea, flag bool, u uuid, j json, jb jsonb);
insert into word values
  (1, '', '', '', '', true, '00000000-0000-0000-0000-000000000000', E' [ 1 ,\n"\\u0000" ] ', '""'),
  (2, E'\\.\n\\N\t\b\f\r\x01', '🙂🙂🙂🙂', ' a', '\x5c00275c4e0a', false, 'ffffffff-ffff-ffff-ffff-ffffffffffff', '{"k":1,"k":2}', '[1.10, null, {"": -0}]'),
  (3, 'NULL', 'a  ', 'é', null, null, null, 'null', 'null'), (4, U&'\FEFF\10FFFF', null, null, '\x00', null, null, null, null);
create table list (id int primary key, ints int[], words text[], floats float8[], stamps timestamptz[]);
insert into list values (1, '[-2:-1][5:6]={{1,null},{null,4}}', array[null, 'null', '{}', ' ', '\', '"'], '{-0,NaN,0.30000000000000004}', '{infinity}'),
  (2, '{}', '{{{""}}}', '{NULL}', array['2003-02-01 04:05:06.789+00'::timestamptz]);
-- then
insert into number select id + 10, s, i, b, r, d, fixed, free from number;
insert into moment select id + 10, d, ts, tz, coarse, at, span from moment;
insert into word select id + 10, t, v, c, raw, flag, u, j, jb from word;
insert into list select id + 10, ints, words, floats, stamps from list;
-- then
update number set id = -id, r = -r, d = -d; update moment set id = -id; update word set flag = not flag; update list set id = -id;
delete from number where id = -1; delete from moment where id = -1; delete from word where id = 1; delete from list where id = -1;
