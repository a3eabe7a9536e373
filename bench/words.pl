# Counts the words of a file, and sorts them by how often they come.
my %counts;
while (<>) {
	$counts{lc $1}++ while /(\w+)/g;
}
my @words = sort { $counts{$b} <=> $counts{$a} or $a cmp $b } keys %counts;
print "$_ $counts{$_}\n" for @words[0 .. 19];
