-- Keys that are equal though their bytes differ, and keys of user and array types.
create type suit as enum ('clubs', 'hearts');
create domain code as varchar(5) check (value <> '');
create table by_numeric (k numeric primary key, n int);
create table by_float (k float8 primary key, n int);
create table by_interval (k interval primary key, n int);
create table by_padded (k bpchar primary key, n int);
create table by_many (s suit, c code, a int[], j jsonb, b bytea, n int, primary key (j, a, c, s, b));
create table only_key (a int, b text, primary key (b, a));
insert into by_numeric values (1.0, 0), ('NaN', 0), (2, 0);
insert into by_float values (0, 0), ('NaN', 0);
insert into by_interval values ('1 day', 0);
insert into by_padded values ('a', 0);
insert into by_many values ('clubs', 'x', '{1,null}', '1.0', '', 0), ('clubs', 'x', '[0:1]={1,null}', '1.0', '', 0);
insert into only_key values (1, '23'), (12, '3');
-- then
update by_numeric set k = 1.00 where k = 1; update by_numeric set n = 1; update by_numeric set k = 1.000 where k = 1;
delete from by_numeric where k = 2; insert into by_numeric values (2.0, 2);
update by_float set k = '-0' where k = 0; update by_float set n = 1;
update by_interval set k = '24 hours'; update by_interval set n = 1;
update by_padded set k = 'a  '; update by_padded set n = 1;
update by_many set s = 'hearts', j = '1.00' where a = '{1,null}'; update by_many set n = n + 1;
update only_key set a = a; update only_key set a = 2 where a = 1;
-- then
update by_numeric set k = 1 where k = 1; delete from by_numeric where k in (1, 'NaN');
delete from by_float; insert into by_float values (0, 5);
delete from by_interval; delete from by_padded; delete from by_many where s = 'clubs'; delete from only_key where a = 12;
