# Sourced by ./dev: installs the Iceberg catalogs that the tests start.

# The last metastore that has get_table, which Spark and pyiceberg call.
readonly METASTORE=org.apache.hive:hive-standalone-metastore-server:4.0.0:tar.gz:bin

need_catalogs() {
  local prefix=$ENV/catalogs plugin=org.apache.maven.plugins:maven-dependency-plugin:3.8.1 pins
  local maven=(run_maven --batch-mode --quiet -Dmaven.repo.local="$ENV/cache/maven" --file tools/catalogs/pom.xml)
  need_conda_environment java "$JAVA"
  pins=$(cat tools/catalogs/{install.sh,pom.xml,*.java} | sha256sum)
  is_current "$prefix" "$pins" && return
  say "installing a REST catalog and a Hive metastore from Maven Central into ${prefix#"$ROOT"/}"
  rm -rf "$prefix"
  "${maven[@]}" "$plugin:copy-dependencies" -DoutputDirectory="$prefix/rest/lib"
  "${maven[@]}" "$plugin:copy" -Dartifact="$METASTORE" -DoutputDirectory="$prefix/hive"
  tar --extract --file "$prefix"/hive/*.tar.gz --strip-components=1 --directory "$prefix/hive"
  rm "$prefix"/hive/*.tar.gz
  cp "$prefix"/rest/lib/{commons-{collections,io,logging},hadoop,httpclient,javax.servlet,slf4j}-*.jar "$prefix/hive/lib"
  "$ENV/java/lib/jvm/bin/javac" -proc:none -cp "$prefix/rest/lib/*" -d "$prefix/rest" tools/catalogs/RestServer.java
  "$ENV/java/lib/jvm/bin/javac" -proc:none -cp "$prefix/hive/lib/*" -d "$prefix/hive" tools/catalogs/HiveServer.java
  printf '%s\n' "$pins" >"$prefix/.pins"
}
