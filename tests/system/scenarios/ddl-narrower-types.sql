-- The target takes the new type even where its old one would hold the values.
create table item (id int primary key, price numeric(12,4), doc text);
insert into item values (1, 1.5, '{"a":  1}');
-- then
alter table item alter price type numeric(10,2);
-- then
alter table item alter doc type jsonb using doc::jsonb;
