// The run, or the two runs of a comparison, with their functions and calling contexts as objects.
import { byId } from "./elements.js";

/**
 * A function; in a comparison, of either run. A task stands for a program or a thread.
 * @typedef {object} Func
 * @property {string} name
 * @property {string} module
 * @property {string} scopes - of its short name, which goes on with `last`
 * @property {string} last
 * @property {string} key - the same in every export of the program
 * @property {boolean} isTask
 * @property {boolean} isListed - it passes the export's filters
 * @property {boolean} lacksTotal - it stands for several functions, whose totals overlap
 * @property {CodeFigures[]} code - by side
 */

/**
 * One call stack of one run. The root has no function.
 * @typedef {object} Context
 * @property {Func | null} func
 * @property {Context | null} parent
 * @property {Context[]} children
 * @property {number} side
 * @property {number} calls
 * @property {Cost} self
 * @property {Cost} total
 */

const MAX_KEY_NAME = 60;

/** @type {PageFigures} */
export const figures = JSON.parse(byId("data").textContent ?? "");
export const { runs } = figures;
export const isDiff = runs.length > 1;
export const lastRun = runs[runs.length - 1];

/** @type {Map<string, Func>} */
export const funcsByKey = new Map();

/**
 * Five letters and digits, by FNV-1a.
 * @param {string} text
 */
export function shortHash(text) {
	let hash = 0x811c9dc5;
	for (let at = 0; at < text.length; at++)
		hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
	return ((hash >>> 0) % 36 ** 5).toString(36).padStart(5, "0");
}

/** @type {(name: string, module: string | null, scopes: string, last: string) => Func} */
function addFunc(name, module, scopes, last) {
	const word = name.length > MAX_KEY_NAME ? `${/[\w~]*/.exec(last)}-${shortHash(name)}` : name;
	const stem = module ? `${word}@${module}` : word;
	let key = stem;
	for (let number = 2; funcsByKey.has(key); number++) key = `${stem}~${number}`;
	const isTask = module === null;
	const func = {
		name,
		module: module ?? "",
		scopes,
		last,
		key,
		isTask,
		isListed: false,
		lacksTotal: false,
		code: [],
	};
	funcsByKey.set(key, func);
	return func;
}

/** It stands for the contexts that the export has left out. */
export const MERGED = addFunc("[merged]", "", "", "[merged]");

/**
 * Namesakes are numbered by their addresses, which change less than their ranks.
 * @param {RunFigures} run
 */
function ownFuncs({ functions }) {
	/** @type {Func[]} */
	const funcs = [];
	const addresses = functions.map(([, , , , address]) => Number.parseInt(address, 16));
	for (const number of [...functions.keys()].sort((a, b) => addresses[a] - addresses[b])) {
		const [name, module, scopes, last] = functions[number];
		funcs[number] = addFunc(name, module, scopes, last);
	}
	return funcs;
}

/**
 * What the command has not matched is unnamed code, or has no figures of its own.
 * @param {MatchFigures[]} matches
 */
function matchedFuncs(matches) {
	/** @type {Map<string, Func>} */
	const known = new Map();
	for (const [isRest, scopes, last, ...names] of matches) {
		const latest = names[2] ? 2 : 0;
		const func = addFunc(names[latest] ?? "", names[latest + 1], scopes, last);
		func.lacksTotal = isRest > 0;
		for (const side of [0, 1])
			known.set([side, isRest ? "" : names[2 * side], names[2 * side + 1]].join("\n"), func);
	}
	return runs.map((run, side) =>
		run.functions.map(([name, module, scopes, last], number) => {
			const unmatched = `${name}\n${module}`;
			const func =
				known.get(`${side}\n${unmatched}`) ??
				(number < run.rows.length
					? known.get(`${side}\n\n${module}`)
					: known.get(unmatched)) ??
				addFunc(name, module, scopes, last);
			known.set(unmatched, func);
			return func;
		}),
	);
}

/** By side, and then by the numbers that a run's figures use. */
export const funcsOf = figures.matches ? matchedFuncs(figures.matches) : runs.map(ownFuncs);

runs.forEach((run, side) => {
	run.functions.forEach(([, , , , , passes], number) => {
		funcsOf[side][number].isListed ||= passes > 0;
	});
	for (const code of run.code) if (code) funcsOf[side][code.function].code[side] ??= code;
});

/** @type {(sum: Cost, cost: Cost) => Cost} */
export function addCost(sum, cost) {
	for (let metric = 0; metric < cost.length; metric++)
		sum[metric] = (sum[metric] ?? 0) + cost[metric];
	return sum;
}

/** @type {(graph: GraphFigures, side: number) => Context} */
function readContexts(graph, side) {
	/** @type {Context[]} */
	const all = [];
	/** @type {(func: Func | null, parent: Context | null, calls: number, self: Cost) => Context} */
	const add = (func, parent, calls, self) => {
		const context = { func, parent, children: [], side, calls, self, total: self.slice() };
		parent?.children.push(context);
		all.push(context);
		return context;
	};
	/** @type {Context[]} */
	const path = [];
	/** @type {ContextFigures[]} */
	const contexts = JSON.parse(graph.contexts);
	for (const [number, depth, calls, self, merged] of contexts) {
		path[depth] = add(funcsOf[side][number] ?? null, path[depth - 1] ?? null, calls, self);
		if (merged) add(MERGED, path[depth], 0, merged);
	}
	for (const { parent, total } of all.reverse()) if (parent) addCost(parent.total, total);
	return path[0];
}

/** @type {Map<GraphFigures, Context>} */
const contextRoots = new Map();

/** @type {(graph: GraphFigures, side: number) => Context} */
export function rootContext(graph, side) {
	const root = contextRoots.get(graph) ?? readContexts(graph, side);
	contextRoots.set(graph, root);
	return root;
}
