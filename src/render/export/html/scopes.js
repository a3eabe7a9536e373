// The parts of a run that can be chosen: all of it, a program, a process or a thread.
import { counted } from "./elements.js";
import { addCost, funcsOf, isDiff, lastRun, runs } from "./runs.js";

/** @typedef {import("./runs.js").Func} Func */

/**
 * A function's figures, or those of its calls from one caller. The lists are by side, and have a
 * hole where it did not run.
 * @typedef {object} Row
 * @property {Func} func
 * @property {(number | null)[]} calls
 * @property {Cost[]} self
 * @property {Cost[]} total
 */

/**
 * @typedef {object} Part
 * @property {number} side
 * @property {Cost} total
 * @property {string | [RowFigures[], EdgeFigures[]]} tables
 */

/** @param {Part} part */
function tablesOf(part) {
	if (typeof part.tables === "string") part.tables = JSON.parse(part.tables);
	return /** @type {[RowFigures[], EdgeFigures[]]} */ (part.tables);
}

/** @type {(rows: Map<Func, Row>, func: Func, side: number, figures: [number | null, Cost, Cost]) => void} */
function addToRow(rows, func, side, [calls, self, total]) {
	const row = rows.get(func) ?? { func, calls: [], self: [], total: [] };
	rows.set(func, row);
	row.calls[side] = calls === null ? null : (row.calls[side] ?? 0) + calls;
	row.self[side] = addCost(row.self[side] ?? [], self);
	row.total[side] = addCost(row.total[side] ?? [], total);
}

export class Scope {
	/** @type {Map<Func, Row> | undefined} */
	#rows;

	/**
	 * @param {string} key
	 * @param {string} title
	 * @param {Part[]} parts
	 * @param {Func[]} tasks - none for the whole run
	 * @param {number} level - 0 for that, 1 for a program, 2 for a process, 3 for a thread
	 */
	constructor(key, title, parts, tasks, level) {
		this.key = key;
		this.title = title;
		this.parts = parts;
		this.tasks = tasks;
		this.level = level;
		/** @type {Cost[]} */
		this.total = runs.map(() => []);
		for (const { side, total } of parts) addCost(this.total[side], total);
	}

	/** They are in the order of the export's ranking. */
	get rows() {
		if (this.#rows) return this.#rows;
		this.#rows = new Map();
		for (const part of this.parts)
			for (const [number, ...figures] of tablesOf(part)[0])
				addToRow(this.#rows, funcsOf[part.side][number], part.side, figures);
		return this.#rows;
	}

	/** @type {(func: Func, wantsCallers: boolean) => Row[]} */
	relativesOf(func, wantsCallers) {
		/** @type {Map<Func, Row>} */
		const rows = new Map();
		const [own, other] = wantsCallers ? [1, 0] : [0, 1];
		for (const part of this.parts) {
			const funcs = funcsOf[part.side];
			for (const edge of tablesOf(part)[1])
				if (funcs[Number(edge[own])] === func)
					addToRow(rows, funcs[Number(edge[other])], part.side, [edge[2], [], edge[3]]);
		}
		return [...rows.values()];
	}
}

const wholeScope = new Scope(
	"",
	"the whole run",
	runs.map(({ total, rows, edges, edgeCosts }, side) => ({
		side,
		total,
		tables: [rows, edges.concat(edgeCosts)],
	})),
	[],
	0,
);

/** @type {Map<number | null, Part>} */
const partsByTask = new Map();
for (const scope of isDiff ? [] : lastRun.scopes)
	if (scope) partsByTask.set(scope.task, { ...scope, side: 0 });

/** @type {(key: string, title: string, numbers: (number | null)[], level: number) => Scope[]} */
function scopeIfWhole(key, title, numbers, level) {
	const parts = numbers.flatMap((number) => partsByTask.get(number) ?? []);
	const tasks = numbers.flatMap((number) => (number === null ? [] : funcsOf[0][number]));
	return parts.length === numbers.length ? [new Scope(key, title, parts, tasks, level)] : [];
}

/**
 * Lists a program's processes and threads, but for those that would only repeat another choice.
 * @param {number} program
 */
function scopesWithin(program) {
	/** @type {Map<number, (number | null)[]>} */
	const processes = new Map();
	for (const [own, pid, thread] of lastRun.tasks.flatMap((task) => (task ? [task] : [])))
		if (own === program) processes.set(pid, [...(processes.get(pid) ?? []), thread]);
	const { name } = funcsOf[0][program];
	const within = [...processes].flatMap(([pid, threads]) => [
		...(processes.size > 1
			? scopeIfWhole(`${name}/${pid}`, `process ${pid} of ${name}`, threads, 2)
			: []),
		...threads.flatMap((thread) => {
			const task = thread !== null && threads.length > 1 && funcsOf[0][thread];
			return task
				? scopeIfWhole(`${name}/${task.key}`, `thread ${task.name}`, [thread], 3)
				: [];
		}),
	]);
	const title = processes.size > 1 ? `${name} (${counted(processes.size, "process")})` : name;
	return [...scopeIfWhole(name, title, [program], 1), ...within];
}

/** The numbers of the run's programs, the largest first. */
function listPrograms() {
	/** @param {number} number */
	const size = (number) => partsByTask.get(number)?.total[0] ?? 0;
	// A saved profile has scopes, but tells of no threads.
	const programs =
		lastRun.tasks.length > 1
			? lastRun.tasks.map((task) => task?.[0])
			: lastRun.scopes.map((scope) => scope?.task);
	const numbers = new Set(programs.flatMap((number) => number ?? []));
	return [...numbers].sort((a, b) => size(b) - size(a));
}

export const scopes = [wholeScope, ...(isDiff ? [] : listPrograms().flatMap(scopesWithin))];

/** @param {string} key */
export const scopeOf = (key) => scopes.find((scope) => scope.key === key) ?? wholeScope;
