# Three pipelines share out the tables of one database, and fill one lake.

image:
  repository: registry.example.com/twincommit

defaults:
  config:
    source:
      type: postgres
      url: postgresql://cdc@db.internal/shop?sslrootcert=system
      password: ${SOURCE_PASSWORD}
    target:
      type: adls
      account: acmelake
      container: lake
      path: replica/{schema}/{table}
      auth: account_key
      account_key: ${ACCOUNT_KEY}
  secrets:
    SOURCE_PASSWORD: {name: shop, key: source-password}
    ACCOUNT_KEY: {name: shop, key: account-key}

pipelines:
  orders:
    config:
      source:
        tables: [public.orders, public.order_lines]
  events:
    config:
      source:
        tables: ["public.events_*"]
      target:
        mode: append
    spill:
      size: 100Gi
  rest:
    config:
      source:
        exclude: [public.orders, public.order_lines, "public.events_*"]
