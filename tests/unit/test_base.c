// The containers, and the handling of untrusted text and bytes.
#include "testing.h"

#include <locale.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"
#include "flow/mappings.h"
#include "symbol/demangle.h"
#include "symbol/jit.h"
#include "symbol/near.h"

TEST(map_agrees_with_an_array)
{
	enum {
		KEYS = 300
	};
	uint64_t expected[KEYS] = { 0 }, seed = 1;
	AUTO(map) struct map map = { 0 };
	for (int step = 0; step < 20000; step++) {
		unsigned key = random_below(&seed, KEYS);
		if (random_chance(&seed, 40)) {
			map_remove(&map, key);
			expected[key] = 0;
		} else {
			assert_true(map_count(&map, key, 1));
			expected[key]++;
		}
		size_t present = 0, visited = 0;
		for (unsigned i = 0; i < KEYS; i++) {
			const struct map_entry *entry = map_find(&map, i);
			assert_int_equal(entry ? entry->number : 0, expected[i]);
			present += expected[i] != 0;
		}
		map_each(entry, &map)
			visited++;
		assert_int_equal(visited, present);
	}
}

TEST(layers_of_mappings_agree_with_a_search_of_them_all)
{
	struct mappings mappings = { 0 };
	uint64_t seed = 1;
	for (unsigned step = 1; step <= 3000; step++) {
		uint64_t start = random_below(&seed, 5000);
		struct mapping new = { start, start + 1 + random_below(&seed, 40), .bias = step,
				       .module = (struct module *)&mappings };
		size_t late = random_chance(&seed, 5) ? random_below(&seed, step) : 0;
		assert_true(mappings_insert(&mappings, mappings.all.count - late, new));

		uint64_t vaddr = random_below(&seed, 5000);
		size_t count = random_below(&seed, step + 1), at = count;
		const struct mapping *all = mappings.all.items;
		while (at && (vaddr < all[at - 1].start || vaddr >= all[at - 1].end))
			at--;
		struct mapping found = { .end = UINT64_MAX };
		assert_int_equal(mappings_find(&mappings, count, vaddr, &found), at != 0);
		assert_in_range(vaddr, found.start, found.end - 1);
		if (at)
			assert_int_equal(found.bias, all[at - 1].bias);
		for (size_t later = at; later < count; later++)
			assert_true(all[later].end <= found.start || all[later].start >= found.end);
	}
	mappings_fini(&mappings);
}

TEST(cursor_stops_at_its_end)
{
	struct cursor cursor = cursor_of("\x81\x01xy", 4);
	assert_int_equal(cursor_uleb128(&cursor), 129);
	assert_false(cursor.overrun);
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.overrun);
	assert_int_equal(cursor_u64(&cursor), 0);
}

static void assert_printed(void (*print)(FILE *, const char *), const char *text,
			   const char *expected)
{
	char buffer[200] = "";
	FILE *out = fmemopen(buffer, sizeof(buffer), "w");
	print(out, text);
	fclose(out);
	assert_string_equal(buffer, expected);
}

TEST(text_stays_text)
{
	assert_printed(text_print, "a\033[2Jb\n\xff größe", "a\\x1b[2Jb\\x0a\\xff größe");
	assert_printed(text_print, "\xc2\x9b\xc0\xaf", "\\xc2\\x9b\\xc0\\xaf");
	assert_printed(text_print_json, "\"\\\n\xed\xa0\x80é",
		       "\"\\\"\\\\\\u000a\\ufffd\\ufffd\\ufffdé\"");
	assert_string_equal(COUNT_TEXT(UINT64_MAX), "18,446,744,073,709,551,615");
	assert_string_equal(COUNT_TEXT(999), "999");
}

TEST(text_fits_its_columns)
{
	char buffer[41];
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	assert_string_equal(text_fit(buffer, sizeof(buffer), "main", 6), "main  ");
	assert_string_equal(text_fit(buffer, sizeof(buffer), "longer_name", 6), "long..");
	assert_string_equal(text_fit(buffer, sizeof(buffer), "関数の名前", 7), "関数.. ");
	assert_string_equal(text_fit(buffer, sizeof(buffer), "a\tb", 6), "a\\x09b");
}

TEST(names_are_demangled)
{
	const char *const pairs[][2] = {
		{ "f", "f" },
		{ "_ZN6shapes4areaEd", "shapes::area(double)" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "_Znot_mangled", "_Znot_mangled" },
		{ "_ZN3app22gr$uf6$$udf$e$LT$T$GT$17h0123456789abcdefE", "app::größe<T>" },
		{ "_ZN3app7$u4e2d$17h0123456789abcdefE.llvm.123", "app::中" },
		{ "_D4shop7restockFiZv", "shop.restock(int)" },
		{ "_D4shop7restockFiZv.part.0", "shop.restock(int).part.0" },
		{ "_DYNAMIC", "_DYNAMIC" },
		{ "__grid_tools_MOD_relax", "grid_tools::relax" },
		{ "__BN_MOD_exp", "__BN_MOD_exp" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		AUTO(free) char *name = demangle(pairs[i][0]);
		assert_string_equal(name, pairs[i][1]);
	}
}

TEST(a_name_of_any_length_is_demangled)
{
	for (size_t count = 200; count <= 20000; count *= 10) {
		AUTO(free) char *mangled = malloc(count * 7 + 32);
		char *end = stpcpy(mangled, "_ZN5store5visitIJ");
		for (size_t i = 0; i < count; i++)
			end = stpcpy(end, "6column");
		stpcpy(end, "EEEvi");
		AUTO(free) char *name = demangle(mangled);
		assert_true(name_matches(name, "store::visit"));
		assert_true(count > 200 || strlen(name) > 8 * count);
	}
}

TEST(a_source_name_matches_clones_and_instances)
{
	const struct {
		const char *name, *typed;
		bool matches;
	} cases[] = {
		{ "pick.isra.0", "pick", true },
		{ "pick.constprop.0.isra.0", "pick", true },
		{ "pick.part.3", "pick.part.3", true },
		{ "pick.llvm.8812", "pick", true },
		{ "a::f(int) [clone .isra.0]", "a::f", true },
		{ "a::f(int) [clone .isra.0]", "a::f(int)", true },
		{ "shelf::keep::<u8>", "shelf::keep", true },
		{ "shelf::keep::<u8>", "shelf::keep::<u8>", true },
		{ "shelf::Bag<u8>::put::<i8>", "shelf::Bag::put", true },
		{ "<shelf::Bag<u8>>::put", "<shelf::Bag>::put", true },
		{ "<shelf::Bag<u8>>::put", "shelf::Bag::put", true },
		{ "main.Keep[go.shape.int]", "main.Keep", true },
		{ "main.(*Bag[go.shape.int]).Put", "main.(*Bag).Put", true },
		{ "int a::box<int>::get<long>(long)", "a::box::get", true },
		{ "shelf::keep::<u8>", "shelf::keep::<u64>", false },
		{ "shelf::keep::{closure#0}", "shelf::keep", false },
		{ "main.tick", "main", false },
		{ "main.tick.func1", "main.tick", false },
		{ "picker", "pick", false },
		{ "operator<<(int)", "operator<", false },
		{ "[plt]", "", false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (name_matches(cases[i].name, cases[i].typed) != cases[i].matches)
			fail_msg("%s, typed as %s", cases[i].name, cases[i].typed);
}

static const char *name_at(const struct symbols *symbols, uint64_t vaddr)
{
	const struct symbol *symbol = symbols_find(symbols, vaddr).symbol;
	return !symbol ? "hole" : symbol->name ? symbol->name : "unnamed";
}

TEST(each_address_gets_the_best_name)
{
	const struct symbol all[] = {
		{ 0x100, 0x200, "_IO_puts", .source = SOURCE_SIZED, .binding = STB_GLOBAL },
		{ 0x100, 0x200, "put", .source = SOURCE_SIZED, .binding = STB_LOCAL },
		{ 0x100, 0x200, "puts_too", .source = SOURCE_SIZED, .binding = STB_GLOBAL },
		{ 0x100, 0x200, "puts", .source = SOURCE_SIZED, .binding = STB_GLOBAL },
		{ 0x100, 0x200, NULL, .source = SOURCE_UNWIND },
		{ 0x120, 0x900, "label", .source = SOURCE_LABEL },
		{ 0x140, 0x160, "nested", .source = SOURCE_SIZED },
		{ 0x300, 0x340, NULL, .source = SOURCE_UNWIND },
		{ 0x400, 0x410, "work", .file = 1, .source = SOURCE_SIZED },
		{ 0x410, 0x420, "work", .file = 2, .source = SOURCE_SIZED },
		{ 0x500, 0x510, "work.cold", .file = 1, .source = SOURCE_SIZED },
	};
	struct symbols symbols = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		assert_true(vector_push(&symbols.all, all[i]));
	assert_true(symbols_finish(&symbols));
	assert_string_equal(name_at(&symbols, 0x130), "puts");
	assert_string_equal(name_at(&symbols, 0x150), "nested");
	assert_string_equal(name_at(&symbols, 0x1ff), "puts");
	assert_string_equal(name_at(&symbols, 0x200), "hole");
	assert_string_equal(name_at(&symbols, 0x300), "unnamed");
	assert_int_equal(symbols_find(&symbols, 0x508).symbol->start, 0x400);
	symbols_fini(&symbols);
}

static const char *jit_name_at(const struct modules *modules, uint64_t vaddr)
{
	const struct jit_name *name = jit_find_latest(
		jit_table_of(modules, 7), &(struct jit_query){ vaddr, 0, UINT64_MAX }, 0, 1);
	return name ? name->text : "hole";
}

TEST(perf_maps_are_read_in_any_spelling)
{
	char text[] = "\xef\xbb\xbf"
		      "1000 10 plain\r\n\n0x2000 0x10 with prefix and spaces \n"
		      "junk\r3000\t10\ttabs\n1000 8 replaced";
	char path[64];
	AUTO(file) FILE *file = tmpfile();
	assert_true(fputs(text, file) >= 0 && fflush(file) == 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	struct ptsight_error error;
	AUTO(text_file) struct text_file map;
	assert_int_equal(text_file_read(&map, path, sizeof(text), &error), 0);
	struct modules modules;
	struct jit_name name = { 0 };
	assert_true(modules_init(&modules, NULL));
	for (const char *line; (line = text_file_line(&map));)
		assert_true(!jit_parse_line(line, &name) || jit_add(&modules, 7, &name) > 0);
	assert_string_equal(jit_name_at(&modules, 0x1000), "replaced");
	assert_string_equal(jit_name_at(&modules, 0x1010), "hole");
	assert_string_equal(jit_name_at(&modules, 0x200f), "with prefix and spaces");
	assert_string_equal(jit_name_at(&modules, 0x3000), "tabs");
	modules_fini(&modules);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(layers_of_mappings_agree_with_a_search_of_them_all),
		cmocka_unit_test(cursor_stops_at_its_end),
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(text_fits_its_columns),
		cmocka_unit_test(names_are_demangled),
		cmocka_unit_test(a_name_of_any_length_is_demangled),
		cmocka_unit_test(a_source_name_matches_clones_and_instances),
		cmocka_unit_test(each_address_gets_the_best_name),
		cmocka_unit_test(perf_maps_are_read_in_any_spelling),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
