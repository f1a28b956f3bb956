-- Prepared transactions, one of them streamed, stay open across runs and commit out of order.
create table item (id int primary key, body text);
insert into item values (0, 'old');
-- then
begin; insert into item select i, repeat('p', 1500) from generate_series(100, 16000) i; prepare transaction 'large';
begin; insert into item values (1, 'small'); prepare transaction 'small';
begin; delete from item where id = 0; prepare transaction 'undone';
insert into item values (2, 'plain');
-- then
commit prepared 'small'; update item set body = 'after small' where id = 1;
-- then
rollback prepared 'undone'; commit prepared 'large'; delete from item where id > 200;
