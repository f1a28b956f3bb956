-- Thousands of random inserts, updates, key changes and deletes fall on a few keys, with large values left out.
create table cell (id int primary key, n int, body text);
alter table cell alter body set storage external;
create table bag (n int); alter table bag replica identity full;
create procedure churn(seed float8) language plpgsql as $$
declare
  here int; there int;
begin
  perform setseed(seed);
  for i in 1..1500 loop
    here := random() * 30; there := random() * 30;
    case floor(random() * 6)
      when 0 then insert into cell values (here, i, repeat(i::text, 2500)) on conflict (id) do update set body = excluded.body;
      when 1 then update cell set n = i where id = here;
      when 2 then update cell set id = there where id = here and not exists (select from cell where id = there);
      when 3 then delete from cell where id = here and there < 15;
      when 4 then insert into bag values (here % 4);
      else delete from bag where ctid = (select min(ctid) from bag where n = here % 4);
    end case;
    if there % 5 = 0 then commit; elsif there = 1 then rollback; end if;
  end loop;
end $$;
call churn(0.1);
-- then
call churn(0.2);
-- then
call churn(0.3);
