-- Rows trade a unique value while their large values are left out, and a delete would cascade in the target.
-- target: same schema
create table author (id int generated always as identity primary key, handle text not null unique, bio text, boss int references author);
alter table author alter bio set storage external;
create table post (id int primary key, author int not null references author on delete cascade on update cascade);
insert into author (handle, bio) select 'h' || i, repeat('bio' || i, 2000) from generate_series(1, 3) i;
insert into post values (1, 1), (2, 2), (3, 3);
-- then
begin; update author set handle = '' where id = 1; update author set handle = 'h1' where id = 2;
update author set handle = 'h2' where id = 1; commit;
update author set id = default where id = 3;
-- then
with child as (insert into post values (4, 50)) insert into author overriding system value values (50, 'late', null, 50);
delete from author where id = 1; update author set handle = 'h2', boss = 50 where id = 2;
-- then
begin; truncate author cascade; insert into author (handle) values ('h2'); commit;
