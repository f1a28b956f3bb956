import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg's REST servlet over its JDBC catalog on loopback, from the working directory. */
public class RestServer {
  public static void main(String[] arguments) throws Exception {
    var hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // writes no checksum files
    var catalog = new JdbcCatalog();
    catalog.setConf(hadoop);
    catalog.initialize(
        "rest",
        Map.of(
            "uri", "jdbc:sqlite:catalog.db?synchronous=off",
            "clients", "1",
            "jdbc.schema-version", "V1",
            "jdbc.strict-mode", "true",
            "warehouse", Path.of("warehouse").toAbsolutePath().toString()));

    var context = new ServletContextHandler();
    context.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(catalog)), "/*");
    context.setDefaultRequestCharacterEncoding("UTF-8");
    var server = new Server(new InetSocketAddress("127.0.0.1", 0));
    // The levels of a namespace may be joined by %1F.
    server.getConnectors()[0]
        .getConnectionFactory(HttpConnectionFactory.class)
        .getHttpConfiguration()
        .setUriCompliance(UriCompliance.DEFAULT.with("levels", UriCompliance.Violation.SUSPICIOUS_PATH_CHARACTERS));
    server.setHandler(context);
    server.start();
    System.out.println("listening on port " + server.getURI().getPort());
    server.join();
  }
}
