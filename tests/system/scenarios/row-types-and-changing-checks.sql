-- A column can have another table's row type, and a domain's check need not hold for ever.
create table account (id int primary key, name text);
create domain upcoming as timestamptz check (value >= now());
create domain today_on as timestamptz check (value >= current_timestamp);
create table history (id int primary key, was account, due upcoming, also today_on);
insert into account values (1, 'a');
insert into history select i, account, now(), now() from account, generate_series(1, 500) i;
analyze history;
-- then
insert into history select 0, account, now(), now() from account;
