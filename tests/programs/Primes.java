// Enough work for the JIT to compile it, on two threads, with a null check that traps.
public class Primes {
    static boolean isPrime(int n) {
        for (int d = 2; d * d <= n; d++)
            if (n % d == 0)
                return false;
        return true;
    }

    static int length(int[] array) {
        try {
            return array.length;
        } catch (NullPointerException e) {
            return -1;
        }
    }

    static long count(int from, int to) {
        long sum = 0;
        int[] array = new int[1];
        for (int n = from; n < to; n++)
            sum += isPrime(n) ? length(n % 100003 < 50 ? null : array) : 0;
        return sum;
    }

    public static void main(String[] arguments) throws InterruptedException {
        long[] other = new long[1];
        Thread thread = new Thread(() -> other[0] = count(2, 1000000));
        thread.start();
        long own = count(1000000, 2000000);
        thread.join();
        System.gc();
        System.out.println(own + " " + other[0]);
    }
}
