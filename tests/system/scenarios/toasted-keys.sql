-- The key itself is stored out of line, so an update's new row leaves it out.
create table page (url text, part int, hits int, body text, primary key (url, part));
alter table page alter url set storage external, alter body set storage external;
insert into page select repeat(i::text, 2400), 1, 0, repeat('b' || i, 4000) from generate_series(1, 3) i;
create table whole (url text primary key, hits int, body text);
alter table whole alter url set storage external, alter body set storage external, replica identity full;
insert into whole select url, hits, body from page;
-- then
update page set hits = 1; update whole set hits = 1;
update page set part = 2 where url like '1%';
insert into page values (repeat('4', 2400), 1, 0, 'short'); update page set hits = 2 where url like '4%';
-- then
update page set url = repeat('5', 2400) where url like '2%'; update page set hits = 3;
update whole set url = 'short' where url like '2%';
delete from page where url like '3%'; delete from whole where url like '3%';
