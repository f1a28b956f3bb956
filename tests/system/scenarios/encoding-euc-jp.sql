-- A multibyte encoding, with characters of two and three bytes.
-- source: encoding 'EUC_JP' template template0
create table "顧客" ("名前" varchar(3) primary key, "備考" text);
create table "履歴" ("内容" text); alter table "履歴" replica identity full;
insert into "顧客" values ('山田', 'ﾊﾝｶｸ 表示\'); insert into "履歴" values ('丂'), ('丂');
-- then
insert into "顧客" values ('佐々木', repeat('長い', 5000)); update "顧客" set "名前" = '鈴木' where "名前" = '山田';
delete from "履歴" where ctid = (select min(ctid) from "履歴");
