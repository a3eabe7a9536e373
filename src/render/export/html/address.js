// What the user has chosen to see. All of it is in the address, by names and not by ranks, so a
// reload, a copied link and the next export show the same. Back undoes a step.
import { element } from "./elements.js";
import { measureOf } from "./measures.js";
import { funcsByKey, isDiff } from "./runs.js";
import { scopeOf } from "./scopes.js";

const BURST_WRITES = 30; // browsers ignore a page that changes its address all the time
const WRITE_INTERVAL_MS = 400;

/** An empty string is the default. */
const defaults = {
	function: "", // its key
	zoom: "", // the path of a frame
	width: "", // "instructions", while the graph shows a frame that the measure lacks
	search: "",
	sort: "", // the key of a column, after a "-" for the other way round
	by: "", // the key of a measure
	graph: "", // "bottom-up" or "around"
	of: "", // the key of a scope
	threads: "", // "apart"
	code: "", // "source" or "instructions"
	names: "", // "full"
};

/** @typedef {typeof defaults} View */
/** @typedef {(...keys: (keyof View)[]) => boolean} HasNew */

const viewKeys = /** @type {(keyof View)[]} */ (Object.keys(defaults));

function readAddress() {
	const given = new URLSearchParams(location.hash.slice(1));
	return /** @type {View} */ (
		Object.fromEntries(viewKeys.map((key) => [key, given.get(key) ?? ""]))
	);
}

export const view = readAddress();

/** @param {View} state */
function addressOf(state) {
	const pairs = Object.entries(state).filter(([, value]) => value);
	return `#${new URLSearchParams(pairs).toString().replaceAll("%40", "@")}`;
}

let allowance = BURST_WRITES;
let lateWrite = 0;

function replaceAddress() {
	clearTimeout(lateWrite);
	lateWrite = 0;
	history.replaceState(null, "", addressOf(view));
}

setInterval(() => {
	allowance = Math.min(allowance + 1, BURST_WRITES);
}, WRITE_INTERVAL_MS);

/** @type {((hasNew: HasNew) => void)[]} */
const followers = [];

/**
 * Calls @follow now, when all is new, and after each change.
 * @param {(hasNew: HasNew) => void} follow
 */
export function followView(follow) {
	followers.push(follow);
	follow(() => true);
}

/** @param {View} next */
function adopt(next) {
	const before = { ...view };
	Object.assign(view, next);
	for (const follow of followers)
		follow((...keys) => keys.some((key) => before[key] !== next[key]));
}

/**
 * Changes the view in place, as typing and arrow keys do.
 * @param {Partial<View>} changes
 */
export function adjustView(changes) {
	adopt({ ...view, ...changes });
	if (allowance) {
		allowance--;
		replaceAddress();
	} else lateWrite ||= setTimeout(replaceAddress, WRITE_INTERVAL_MS);
}

/**
 * Changes it as a step that Back undoes.
 * @param {Partial<View>} changes
 */
export function stepView(changes) {
	const next = { ...view, ...changes };
	if (lateWrite) replaceAddress();
	if (addressOf(next) !== addressOf(view)) history.pushState(null, "", addressOf(next));
	adopt(next);
}

addEventListener("popstate", () => {
	clearTimeout(lateWrite);
	lateWrite = 0;
	adopt(readAddress());
});

export const viewMeasure = () => measureOf(view.by);
export const viewScope = () => scopeOf(view.of);

/** Without a choice it is the first row of the export, or the largest change of a comparison. */
export function viewFunc() {
	const chosen = funcsByKey.get(view.function);
	if (chosen?.module) return chosen;
	for (const func of isDiff ? funcsByKey.values() : viewScope().rows.keys())
		if (func.isListed) return func;
	return null;
}

/** @typedef {import("./runs.js").Func} Func */

/** @param {Func} func */
export const shownName = (func) => (view.names ? func.name : func.scopes + func.last);

/**
 * Makes a link whose scopes give way first where it is cut. The click is left to its row.
 * @param {Func} func
 */
export function funcLink(func) {
	const parts = view.names
		? [element("span", func.name)]
		: [func.scopes && element("span.scopes", func.scopes), element("span", func.last)];
	return element("a.func", parts, {
		href: addressOf({ ...defaults, function: func.key }),
		title: func.name,
		tabIndex: -1,
		/** @param {MouseEvent} event */
		onclick: (event) =>
			event.ctrlKey || event.metaKey || event.shiftKey
				? event.stopPropagation()
				: event.preventDefault(),
	});
}
