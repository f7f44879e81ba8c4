import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the JDBC driver with its default settings, and prints one line for each observation. */
public class Client {
  static List<String> readRows(ResultSet rows, String... columns) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      List<String> values = new ArrayList<>();
      for (String column : columns) values.add(String.valueOf(rows.getObject(column)));
      lines.add(String.join(" ", values));
    }
    return lines;
  }

  static void printMetadata(DatabaseMetaData meta) throws SQLException {
    System.out.println("catalogs " + readRows(meta.getCatalogs(), "TABLE_CAT"));
    System.out.println("schemas " + readRows(meta.getSchemas(null, "pub%"), "TABLE_SCHEM"));
    System.out.println("tables " + readRows(meta.getTables(null, "public", "arr%", null), "TABLE_NAME", "TABLE_TYPE"));
    ResultSet columns = meta.getColumns(null, "public", "arr_latest", "%");
    System.out.println("columns " + readRows(columns, "COLUMN_NAME", "TYPE_NAME", "DECIMAL_DIGITS"));
    System.out.println("keys " + readRows(meta.getPrimaryKeys(null, "public", "arr"), "COLUMN_NAME")
        + readRows(meta.getImportedKeys(null, "public", "arr"), "FK_NAME")
        + readRows(meta.getIndexInfo(null, "public", "arr", false, true), "INDEX_NAME"));
    System.out.println("types " + readRows(meta.getTypeInfo(), "TYPE_NAME").contains("numeric"));
  }

  /** From its fifth use a statement is prepared on the server, and its results are binary. */
  static void printPreparedResults(Connection connection) throws SQLException {
    String sql = "SELECT event_id, amount, platform, event_timestamp, ds, hour FROM purchases"
        + " WHERE ds = ? AND amount > ? AND hour >= ? AND event_timestamp > ? AND platform <> ? ORDER BY event_id LIMIT 2";
    Set<List<String>> results = new HashSet<>();
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      for (int use = 0; use < 8; use++) {
        statement.setDate(1, java.sql.Date.valueOf("2022-12-05"));
        statement.setBigDecimal(2, new BigDecimal("10.005"));
        statement.setInt(3, 2);
        statement.setTimestamp(4, Timestamp.valueOf("2022-12-05 03:00:00"));
        statement.setString(5, "o'clock");
        results.add(readRows(statement.executeQuery(), "event_id", "amount", "platform", "event_timestamp", "ds", "hour"));
      }
    }
    System.out.println("prepared " + results);
  }

  public static void main(String[] args) throws SQLException {
    TimeZone.setDefault(TimeZone.getTimeZone("America/New_York"));
    try (Connection connection = DriverManager.getConnection(args[0], "analyst", "")) {
      printMetadata(connection.getMetaData());
      printPreparedResults(connection);
      connection.setAutoCommit(false);
      connection.setReadOnly(true);
      Statement statement = connection.createStatement();
      statement.setFetchSize(500);
      System.out.println("fetched " + readRows(statement.executeQuery("SELECT * FROM user_activity"), "event_id").size());
      connection.commit();
      statement.setQueryTimeout(1);
      try {
        statement.executeQuery("SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))");
      } catch (SQLException error) {
        System.out.println("timeout " + error.getSQLState());
      }
    }
  }
}
