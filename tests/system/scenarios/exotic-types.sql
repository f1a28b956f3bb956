-- Types with no binary form, another array delimiter, a length that a cast would cut, or an id in place of a name.
create table odd (id int primary key, rights aclitem[], boxes box[], page xml, bits bit(5), flags varbit(9), letter "char",
  label name, kind regtype, proc regproc, cash money, zoned timetz, span interval year to month);
insert into odd values
  (1, '{postgres=arw/postgres,=r/postgres}', '{(1,1),(0,0);(0.1,3),(-2,-2)}', 'text <b a="1">and</b> <c/>', '10110', '000000001', 'x',
   'A name', 'int8', 'now', -0.01, '00:00-15:59', '3 years 11 months'),
  (2, '{}', '{}', '', '00000', '', '', '', null, null, 92233720368547758.07, '24:00+00', null);
create table shape (id int primary key, l line, s lseg, p path, g polygon, c circle, net cidr, mac macaddr8, q tsquery, v tsvector,
  jp jsonpath, o oid, t tid, x xid8, nums numrange, days datemultirange, vec int2vector);
insert into shape values (1, '{1,-1,0.1}', '[(0,0),(1e-300,1)]', '[(0,0),(1,1)]', '((0,0),(1,0),(0,1))', '<(0,0),0.1>', '10.1/16',
  '08:00:2b:01:02:03:04:05', '!a <2> b:*A', $$'it''s':1A,5 z$$, 'strict $.a[*] ? (@ > 1)', 4294967295, '(7,3)', '18446744073709551615',
  '(1.0,1.50]', '{(,2000-01-01),[2001-01-01,infinity]}', '1 2 3');
-- then
insert into odd select id + 10, rights, boxes, page, bits, flags, letter, label, kind, proc, cash, zoned, span from odd;
insert into shape select 2, l, s, p, g, c, net, mac, q, v, jp, o, t, x, nums, days, vec from shape;
-- then
update odd set bits = ~bits; update shape set id = id + 10; delete from odd where id = 2;
