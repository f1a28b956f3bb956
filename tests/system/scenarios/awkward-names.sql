-- Names that need quoting, fill all 63 bytes, differ only in case, or might clash with a replicator's own.
create schema "s ""q"" 'x'";
create table "s ""q"" 'x'"."a\b; %s $1 {t}" ("key ""k""" int primary key, "%I" text, "line
break" text, "\" int);
create table "table" ("from" int primary key, "From" int, op text, n int, count int, t int, s int, "row" int, old int, new int);
create table "TABLE" (t int, s int, n int, count int, "row" int); alter table "TABLE" replica identity full;
create table a_name_that_fills_every_one_of_the_sixty_three_bytes_allowed_01 (id int primary key);
create table a_name_that_fills_every_one_of_the_sixty_three_bytes_allowed_02 (id text primary key);
create table pipelines (id int primary key); create table tables (id int primary key);
create table "Ünï.кот*" ("列" text primary key);
insert into "s ""q"" 'x'"."a\b; %s $1 {t}" values (1, 'a', 'b', 1); insert into "table" values (1, 2); insert into "TABLE" values (1), (1);
-- then
update "s ""q"" 'x'"."a\b; %s $1 {t}" set "key ""k""" = 2; update "table" set "From" = 3, op = 'd'; update "TABLE" set n = 2;
insert into a_name_that_fills_every_one_of_the_sixty_three_bytes_allowed_01 values (1);
insert into a_name_that_fills_every_one_of_the_sixty_three_bytes_allowed_02 values ('two');
insert into pipelines values (1); insert into tables values (1); insert into "Ünï.кот*" values ('行');
