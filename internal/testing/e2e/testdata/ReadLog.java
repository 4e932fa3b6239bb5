import java.io.FileNotFoundException;
import java.util.Map;
import java.util.TreeMap;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.HistogramLogReader;

/** Adds up a log's intervals by tag, and prints for each: tag, count, first start in ms, p50, p90, p95, p99 in ns. */
public final class ReadLog {
  public static void main(String[] args) throws FileNotFoundException {
    HistogramLogReader reader = new HistogramLogReader(args[0]);
    Map<String, Histogram> sums = new TreeMap<>();
    for (Histogram h; (h = (Histogram) reader.nextIntervalHistogram()) != null; ) {
      sums.computeIfAbsent(h.getTag() == null ? "(all)" : h.getTag(), tag -> new Histogram(3)).add(h);
    }
    sums.forEach((tag, sum) -> {
      System.out.print(tag + " " + sum.getTotalCount() + " " + sum.getStartTimeStamp());
      for (double percent : new double[] {50, 90, 95, 99}) {
        System.out.print(" " + sum.getValueAtPercentile(percent));
      }
      System.out.println();
    });
  }
}
