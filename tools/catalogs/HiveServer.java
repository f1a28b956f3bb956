import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import org.apache.hadoop.hive.metastore.HMSHandler;
import org.apache.hadoop.hive.metastore.HMSHandlerProxyFactory;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Serves a Hive metastore on loopback, over Derby in memory. The argument is the script of its schema. */
public class HiveServer {
  private static final String DATABASE = "jdbc:derby:memory:metastore;create=true";

  public static void main(String[] arguments) throws Exception {
    try (var connection = DriverManager.getConnection(DATABASE);
        var statement = connection.createStatement()) {
      for (var sql : Files.readString(Path.of(arguments[0])).replaceAll("(?m)^\\s*--.*", "").split(";")) {
        if (!sql.isBlank()) statement.execute(sql);
      }
    }
    var settings = MetastoreConf.newMetastoreConf();
    settings.set("javax.jdo.option.ConnectionURL", DATABASE);
    settings.set("metastore.warehouse.dir", Path.of("warehouse").toUri().toString());
    // The defaults of these two need Hive's query engine.
    settings.set(
        "metastore.expression.proxy", "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy");
    settings.set("metastore.task.threads.always", "org.apache.hadoop.hive.metastore.events.EventCleanerTask");

    var handler = HMSHandlerProxyFactory.getProxy(settings, new HMSHandler("metastore", settings), false);
    var processor = new TSetIpAddressProcessor<>(oneCallAtATime(handler));
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
    var server = new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(processor));
    System.out.println("listening on port " + socket.getServerSocket().getLocalPort());
    server.serve();
  }

  /** On Derby, concurrent calls about locks deadlock between the metastore's mutex and Derby's row locks. */
  private static IHMSHandler oneCallAtATime(IHMSHandler handler) {
    InvocationHandler inTurn =
        (proxy, method, arguments) -> {
          synchronized (handler) {
            try {
              return method.invoke(handler, arguments);
            } catch (InvocationTargetException error) {
              throw error.getCause();
            }
          }
        };
    Class<?>[] interfaces = {IHMSHandler.class};
    return (IHMSHandler) Proxy.newProxyInstance(IHMSHandler.class.getClassLoader(), interfaces, inTurn);
  }
}
