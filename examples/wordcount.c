// An example to profile: it makes up words, counts them in a hash table, and ranks them. The hash
// function is poor on purpose, so look at who calls strcmp, and how often.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 4096
#define VOCABULARY 5000
#define WORDS_PER_ROUND 200000

struct entry {
	struct entry *next;
	long count;
	char word[16];
};

static struct entry *buckets[BUCKETS];
static struct entry *entries[VOCABULARY];
static size_t entry_count;

static uint32_t next_random(void)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(state >> 33);
}

static void make_word(char *word)
{
	uint32_t number = next_random() % VOCABULARY;
	number = next_random() % (number + 1); // some words are commoner than others
	do {
		*word++ = "bdfgklmnst"[number % 10];
		*word++ = "aeiou"[number / 10 % 5];
		number /= 50;
	} while (number);
	*word = '\0';
}

static size_t hash_word(const char *word)
{
	size_t hash = 0;
	while (*word)
		hash += (unsigned char)*word++;
	return hash % BUCKETS;
}

static struct entry *add_entry(const char *word, size_t bucket)
{
	struct entry *entry = calloc(1, sizeof(*entry));
	if (!entry)
		abort();
	snprintf(entry->word, sizeof(entry->word), "%s", word);
	entry->next = buckets[bucket];
	return buckets[bucket] = entries[entry_count++] = entry;
}

static struct entry *find_entry(const char *word)
{
	size_t bucket = hash_word(word);
	for (struct entry *entry = buckets[bucket]; entry; entry = entry->next)
		if (strcmp(entry->word, word) == 0)
			return entry;
	return add_entry(word, bucket);
}

static void count_words(void)
{
	for (int i = 0; i < WORDS_PER_ROUND; i++) {
		char word[16];
		make_word(word);
		find_entry(word)->count++;
	}
}

static int compare_entries(const void *one, const void *other)
{
	const struct entry *a = *(struct entry *const *)one, *b = *(struct entry *const *)other;
	return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
				    : strcmp(a->word, b->word);
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
	for (long round = 1; round <= rounds; round++) {
		count_words();
		qsort(entries, entry_count, sizeof(struct entry *), compare_entries);
		printf("round %ld: %zu words, of which '%s' leads with %ld\n", round, entry_count,
		       entries[0]->word, entries[0]->count);
	}
	return 0;
}
