-- The source database's own settings shape every value's text, and its search path shadows the catalog.
create schema mine;
create type mine.text as enum ('not text');
create table mine.pg_class (id int primary key);
create table mine.fact (id date primary key, f float8, span interval, at timestamptz, raw bytea, note pg_catalog.text, own mine.text, rights aclitem[]);
insert into mine.fact values ('2003-02-01', 0.30000000000000004, '-1 day +2 hours', '2003-02-01 04:05+00', '\x005c', '日本', 'not text', '{}');
alter database :"DBNAME" set datestyle = 'SQL, DMY';
alter database :"DBNAME" set intervalstyle = sql_standard;
alter database :"DBNAME" set extra_float_digits = -10;
alter database :"DBNAME" set timezone = 'Asia/Kolkata';
alter database :"DBNAME" set bytea_output = escape;
alter database :"DBNAME" set client_encoding = 'LATIN1';
alter database :"DBNAME" set search_path = mine, pg_catalog;
alter database :"DBNAME" set standard_conforming_strings = off;
alter database :"DBNAME" set quote_all_identifiers = on;
alter database :"DBNAME" set default_transaction_isolation = serializable;
alter database :"DBNAME" set synchronous_commit = off;
-- then
insert into fact select id + 1, f / 3, -span, at, raw, note, own, rights from fact;
update fact set id = id + 31 where id = '2003-02-01'; insert into mine.pg_class values (1);
