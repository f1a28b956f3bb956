-- Transactions so large that they are sent before they end lose nested savepoints, or everything.
create table item (id int primary key, body text);
create table side (id int primary key);
create procedure fill(first int, letter text) language sql as
  $$ insert into item select i, repeat(letter, 1500) from generate_series(first, first + 15000) i $$;
insert into item values (0, 'old'); insert into side values (0);
-- then
begin;
insert into item values (1, 'kept');
savepoint outer_one; call fill(100000, 'k');
  savepoint middle; update item set body = 'lost' where id < 2; truncate side;
    savepoint inner_one; insert into side values (1); call fill(200000, 'l'); release inner_one;
  rollback to middle;
  insert into item values (200000, 'kept under a lost key'); insert into side values (2);
  savepoint never_sent; delete from item where id = 100000; rollback to never_sent;
release outer_one;
commit;
-- then
begin; delete from side; call fill(300000, 'l'); rollback;
begin; savepoint first_of_all; call fill(300000, 'l'); rollback to first_of_all; insert into side values (3); commit;
