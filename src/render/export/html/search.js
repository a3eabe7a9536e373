// Which functions a query matches, and how well.
import { funcsByKey } from "./runs.js";

/** @typedef {import("./runs.js").Func} Func */

/**
 * @typedef {object} Matches
 * @property {Map<Func, number>} grades - of those that match; the best is 0
 * @property {string} problem - why the query is no query, or ""
 * @property {boolean} isOn
 */

/**
 * The whole name is best, and then that of a method, its start, any part of the short name, of the
 * full one, and of the module.
 * @type {(func: Func, query: string, test: (text: string) => boolean) => number}
 */
function gradeOf({ name, scopes, last, module }, query, test) {
	if (!test(name) && !test(scopes + last)) return test(module) ? 5 : -1;
	/** @param {string} text */
	const bare = (text) => text.replace(/<[^<>]*>|\([^()]*\)/g, "");
	return [
		name === query || scopes + last === query || bare(scopes + last) === query,
		bare(last).toLowerCase() === query.toLowerCase(),
		last.toLowerCase().startsWith(query.toLowerCase()),
		test(scopes + last),
		true,
	].indexOf(true);
}

/**
 * A query is text in any case, or a regular expression between slashes.
 * @param {string} query
 * @returns {Matches}
 */
function findMatches(query) {
	const grades = new Map();
	const lower = query.toLowerCase();
	/** @param {string} text */
	let test = (text) => text.toLowerCase().includes(lower);
	try {
		const pattern =
			/^\/.+\/i?$/.test(query) &&
			new RegExp(query.slice(1, query.lastIndexOf("/")), query.endsWith("i") ? "i" : "");
		if (pattern) test = (text) => pattern.test(text);
	} catch (error) {
		return { grades, problem: /** @type {Error} */ (error).message, isOn: false };
	}
	for (const func of query ? funcsByKey.values() : []) {
		const grade = gradeOf(func, query, test);
		if (grade >= 0) grades.set(func, grade);
	}
	return { grades, problem: "", isOn: query !== "" };
}

let latest = { query: "", matches: findMatches("") };

/** @param {string} typed */
export function matchesOf(typed) {
	const query = typed.trim();
	if (query !== latest.query) latest = { query, matches: findMatches(query) };
	return latest.matches;
}
