-- A parent and its children are separate tables, though a query of the parent shows them all.
create table animal (id int primary key, name text);
create table dog (tricks int, primary key (id)) inherits (animal);
create table puppy (primary key (id)) inherits (dog);
insert into animal values (1, 'a'); insert into dog values (1, 'd', 3); insert into puppy values (1, 'p', 0), (2, 'q', 0);
-- then
update animal set name = upper(name); delete from only dog; insert into dog values (5, 'e', 1);
-- then
truncate only animal; update dog set tricks = tricks + 1;
-- then
truncate dog; insert into animal values (1, 'b');
