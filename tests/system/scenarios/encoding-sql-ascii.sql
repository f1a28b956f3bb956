-- A database with no encoding, which holds UTF-8.
-- source: encoding 'SQL_ASCII' template template0
create table note (title text primary key, body text);
insert into note values ('naïve', '日本語 🙂');
-- then
insert into note values ('Ωmega', 'ß'); update note set title = 'naïveté' where title = 'naïve';
