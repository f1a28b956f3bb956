-- User types that depend on each other across schemas, with a dropped attribute and a check that old rows fail.
create schema kinds; create schema "Other Kinds";
create type kinds.size as enum ('', 'it''s big', 'S');
alter type kinds.size add value 'XS' before 'S';
create type "Other Kinds".size as enum ('S', 'L');
create domain kinds.positive as int not null default 1 check (value > 0);
create domain kinds.small as kinds.positive;
create domain kinds.sizes as kinds.size[];
create type kinds.part as (gone int, size kinds.size, code varchar(3), other "Other Kinds".size);
alter type kinds.part drop attribute gone;
create type "Other Kinds".kit as (parts kinds.part[], sizes kinds.sizes);
create type kinds.floatrange as range (subtype = float8);
create table stock (id kinds.small primary key, kit "Other Kinds".kit, part kinds.part, counts kinds.positive[], span kinds.floatrange);
insert into stock values (500, row(array[row('it''s big', '"(', 'L')::kinds.part, null], '{"",XS}'), row(null, null, null), '{1,2}', '[0.1,)'),
  (1, row(null, null), null, '{}', 'empty');
alter domain kinds.small add check (value < 100) not valid;
-- then
insert into stock select 2, kit, part, counts, span from stock where id = 500;
update stock set part.code = 'abc' where id = 1;
-- then
update stock set counts = '{3}' where id = 500;
delete from stock where id = 1;
