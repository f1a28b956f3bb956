-- Where the target inherits too, a change to the parent leaves the child's rows of the same key alone.
-- target: same schema
create table animal (id int primary key, name text);
create table dog (primary key (id)) inherits (animal);
insert into animal values (1, 'a'), (2, 'b'); insert into dog values (1, 'd'), (2, 'e');
-- then
update only animal set name = 'c' where id = 1; delete from only animal where id = 2;
-- then
truncate only animal;
