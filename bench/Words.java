// A tree of the words of a file, built three times, so that both of the JVM's compilers get to it.
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringTokenizer;
import java.util.TreeMap;

public class Words {
	public static void main(String[] arguments) throws Exception {
		String text = Files.readString(Path.of(arguments[0]), StandardCharsets.ISO_8859_1);
		for (int round = 0; round < 3; round++) {
			TreeMap<String, Integer> seen = new TreeMap<>();
			StringTokenizer words = new StringTokenizer(text);
			while (words.hasMoreTokens())
				seen.merge(words.nextToken(), 1, Integer::sum);
			System.out.println(seen.size());
		}
	}
}
