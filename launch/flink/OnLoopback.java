import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Arrays;

/**
 * Runs another main class in a JVM where "any address" means the loopback address.
 *
 * <p>Beam's gRPC servers listen on every interface whatever host they are given, and its job server
 * runs the code of whoever connects.
 */
public class OnLoopback {
  public static void main(String[] arguments) throws Exception {
    Object addresses = open(InetAddress.class, "impl").get(null);
    open(addresses.getClass(), "anyLocalAddress").set(addresses, InetAddress.getLoopbackAddress());
    Object rest = Arrays.copyOfRange(arguments, 1, arguments.length);
    Class.forName(arguments[0]).getMethod("main", String[].class).invoke(null, rest);
  }

  private static Field open(Class<?> owner, String name) throws NoSuchFieldException {
    Field field = owner.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
