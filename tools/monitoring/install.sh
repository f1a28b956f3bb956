# Sourced by ./dev: provides promtool, which judges the metrics, the alert rules and the dashboard's queries.

# conda-forge's prometheus lacks promtool. So this takes the one on PATH, or else unpacks the distribution's
# package, which needs no root and starts no service.
need_monitoring_tools() {
  local prefix=$ENV/promtool package
  if [[ -x $prefix/usr/bin/promtool ]] || type -P promtool >/dev/null; then return; fi
  for package in promtool prometheus; do # it has its own package from Debian 13 on
    rm -rf "$prefix"
    mkdir -p "$prefix"
    (cd "$prefix" && apt-get download --quiet=2 "$package" 2>/dev/null) || continue
    say "unpacking promtool from the package $package into ${prefix#"$ROOT"/}"
    dpkg-deb --fsys-tarfile "$prefix"/*.deb | tar --extract --directory "$prefix" ./usr/bin/promtool
    rm "$prefix"/*.deb
    return
  done
  say "promtool is neither on PATH nor known to apt, so the tests that need it cannot run"
}
