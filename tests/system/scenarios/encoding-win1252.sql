-- WIN1252 in names, labels, keys, arrays and JSON, where it differs from LATIN1.
-- source: encoding 'WIN1252' template template0
create type "goût" as enum ('sucré', '€€');
create table "œuvre" ("clé" varchar(2) primary key, "goût" "goût", mots text[], doc jsonb);
insert into "œuvre" values ('€™', 'sucré', '{“a”,…}', '{"š": "Ÿ"}');
-- then
insert into "œuvre" values ('œž', '€€', '{—}', '"†"'); update "œuvre" set "clé" = '‰' where "clé" = '€™';
-- then
delete from "œuvre" where "clé" = '‰';
