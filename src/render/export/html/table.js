// The table of functions. It is sorted and searched whole, and shown a page at a time.
import {
	adjustView,
	funcLink,
	shownName,
	view,
	viewFunc,
	viewMeasure,
	viewScope,
} from "./address.js";
import {
	byId,
	countText,
	element,
	fill,
	followArrow,
	heatCell,
	setTabStop,
	signedText,
	timeText,
} from "./elements.js";
import {
	CALL_NS,
	CPU_NS,
	CYCLES,
	formatOf,
	growthText,
	hasChanged,
	hasMetric,
	INSTRUCTIONS,
	isSampled,
	KERNEL_NS,
	shareText,
	WAIT_NS,
	weigh,
} from "./measures.js";
import { isDiff, lastRun } from "./runs.js";
import { matchesOf } from "./search.js";

/** @typedef {import("./scopes.js").Row} Row */
/** @typedef {import("./runs.js").Func} Func */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} hint
 * @property {(row: Row) => number | string | null} value - to sort by; null if it is not known
 * @property {(row: Row) => HTMLElement} cell
 * @property {boolean} [isText]
 */

const PAGE_ROWS = 100;
const LEAST_RATED_NS = 500000; // a rate means nothing for a sample or two

/** @type {(key: string, title: string, hint: string, value: (row: Row) => number | null, format?: (figure: number) => string) => Column} */
function figureColumn(key, title, hint, value, format = countText) {
	/** @param {number | null} figure */
	const text = (figure) => (figure === null ? "–" : format(figure));
	return { key, title, hint, value, cell: (row) => element("td", text(value(row))) };
}

/** @param {number} ns */
const someTimeText = (ns) => (ns ? timeText(ns) : "–");

/** @type {Column} */
const nameColumn = {
	key: "name",
	title: "Function",
	hint: "",
	isText: true,
	value: ({ func }) => shownName(func),
	cell: ({ func }) => element("td.name", funcLink(func)),
};

/** @type {Column} */
const moduleColumn = {
	key: "module",
	title: "Module",
	hint: "",
	isText: true,
	value: ({ func }) => func.module,
	cell: ({ func }) => element("td.text.quiet.module", func.module, { title: func.module }),
};

/** @param {Row[]} rows */
function runColumns(rows) {
	const measure = viewMeasure();
	const whole = weigh(viewScope().total[0], measure);
	const most = rows.reduce((largest, row) => Math.max(largest, weigh(row.self[0], measure)), 0);
	const hasStacks = lastRun.samples === null;
	const isByTime = !measure.noun && measure.key !== "time";
	/** @type {(metric: number, isShown?: boolean) => (row: Row) => number | null} */
	const self =
		(metric, isShown = true) =>
		(row) =>
			isShown && hasMetric(metric) ? (row.self[0][metric] ?? (hasStacks ? 0 : null)) : null;
	/** @type {typeof self} */
	const total =
		(metric, isShown = true) =>
		(row) =>
			isShown && hasStacks && hasMetric(metric) ? (row.total[0][metric] ?? 0) : null;
	/** @type {(metric: number, least: number, isShown?: boolean) => (row: Row) => number | null} */
	const rate =
		(metric, least, isShown = true) =>
		({ self: [own] }) =>
			isShown && own[INSTRUCTIONS] && own[metric] >= least
				? own[INSTRUCTIONS] / own[metric]
				: null;
	/** @param {number} figure */
	const twoDecimals = (figure) => figure.toFixed(2);
	/** @param {number} figure */
	const share = (figure) => shareText(figure, whole, measure);
	const source = `(${lastRun.timeSource})`;
	/** @type {Column} */
	const overhead = {
		...figureColumn("overhead", "Overhead", `Its own share of ${measure.title}`, (row) =>
			weigh(row.self[0], measure),
		),
		cell: (row) =>
			heatCell(share(weigh(row.self[0], measure)), weigh(row.self[0], measure), most),
	};
	return [
		overhead,
		nameColumn,
		figureColumn(
			"inclusive",
			"Inclusive",
			"Its share with all that it calls",
			(row) => (hasStacks ? weigh(row.total[0], measure) : null),
			share,
		),
		figureColumn("calls", "Calls", "How often it was called", (row) => row.calls[0]),
		moduleColumn,
		figureColumn(
			"cpu",
			"CPU",
			"CPU time in the function itself (sampled)",
			self(CPU_NS, isByTime),
			someTimeText,
		),
		figureColumn(
			"total-cpu",
			"Total CPU",
			"CPU time with its callees (sampled)",
			total(CPU_NS, isByTime),
			someTimeText,
		),
		figureColumn(
			"kernel",
			"Kernel",
			"The kernel's part of its own CPU time",
			self(KERNEL_NS, isByTime),
			someTimeText,
		),
		figureColumn(
			"waiting",
			"Waiting",
			"Time that it and its callees waited",
			total(WAIT_NS, lastRun.total[WAIT_NS] > 0),
			someTimeText,
		),
		figureColumn("self", "Self", "Instructions in the function itself", self(INSTRUCTIONS)),
		figureColumn("total", "Total", "Instructions with its callees", total(INSTRUCTIONS)),
		figureColumn(
			"rate",
			"Insn/ns",
			"Its own instructions per nanosecond",
			rate(CPU_NS, LEAST_RATED_NS, isByTime),
			twoDecimals,
		),
		figureColumn(
			"cycles",
			"Self cycles",
			`Cycles in the function itself ${source}`,
			self(CYCLES),
		),
		figureColumn(
			"total-cycles",
			"Total cycles",
			`Cycles with its callees ${source}`,
			total(CYCLES),
		),
		figureColumn("ipc", "IPC", "Its own instructions per cycle", rate(CYCLES, 1), twoDecimals),
		figureColumn(
			"time",
			"Self time",
			`Time in the function itself ${source}`,
			self(CALL_NS),
			timeText,
		),
		figureColumn(
			"total-time",
			"Total time",
			`Time with its callees ${source}`,
			total(CALL_NS),
			timeText,
		),
	];
}

/** @param {Row[]} rows */
function diffColumns(rows) {
	const measure = viewMeasure();
	const format = formatOf(measure);
	/** @param {Cost[]} costs */
	const amounts = (costs) => [0, 1].map((side) => weigh(costs[side], measure));
	/** @param {Cost[]} costs */
	const change = (costs) => weigh(costs[1], measure) - weigh(costs[0], measure);
	const most = rows.reduce((largest, row) => Math.max(largest, Math.abs(change(row.self))), 0);
	/** @type {Column[]} */
	const changes = [
		{
			...figureColumn("change", "+/− Self", `The change of its own ${measure.title}`, (row) =>
				Math.abs(change(row.self)),
			),
			cell: ({ self }) =>
				hasChanged(amounts(self), measure)
					? heatCell(signedText(change(self), format), change(self), most)
					: element("td.quiet", signedText(change(self), format)),
		},
		nameColumn,
		{
			...figureColumn(
				"growth",
				"%",
				"That as a share of A's",
				(row) => change(row.self) / (amounts(row.self)[0] || Number.MIN_VALUE),
			),
			cell: ({ self }) =>
				element(
					"td",
					hasChanged(amounts(self), measure) ? growthText(amounts(self), measure) : "–",
				),
		},
	];
	return [
		...changes,
		figureColumn("a", "Self in A", "", (row) => amounts(row.self)[0], format),
		figureColumn("b", "Self in B", "", (row) => amounts(row.self)[1], format),
		figureColumn(
			"total",
			"+/− Total",
			"The change with its callees",
			(row) => (row.func.lacksTotal ? null : change(row.total)),
			(figure) => signedText(figure, format),
		),
		figureColumn(
			"more-calls",
			"+/− Calls",
			"",
			({ calls }) => (calls[1] ?? 0) - (calls[0] ?? 0),
			signedText,
		),
		figureColumn("calls", "Calls in B", "", ({ calls }) => calls[1] ?? 0),
		moduleColumn,
	];
}

function describeTable() {
	const measure = viewMeasure();
	if (isDiff)
		return `Self and total are ${measure.title}${isSampled(measure) ? "; a grey change is within the noise" : ""}.`;
	const lacksSamples = !view.by && measure.key === "instructions" && lastRun.timeSamples !== null;
	return `Overhead is the share of ${measure.title}${lacksSamples ? ", as CPU time has too few samples" : ""}; self and total are instructions.`;
}

export class FunctionTable {
	/** @type {Column[]} */
	#columns = [];
	/** @type {Row[]} those that the search leaves, as sorted */
	rows = [];
	#first = 0; // the index of the first one that is shown

	/** @param {(func: Func, isStep: boolean) => void} choose */
	constructor(choose) {
		this.choose = choose;
		this.box = byId("table-box");
		this.head = byId("functions").getElementsByTagName("thead")[0];
		this.body = byId("functions").getElementsByTagName("tbody")[0];
		this.body.onkeydown = (event) => this.#takeKey(event);
		byId("earlier").onclick = () => this.#extend(-1);
		byId("more").onclick = () => this.#extend(1);
	}

	/** Figures start with the largest, and text with the first. */
	#sort() {
		const all = [...viewScope().rows.values()].filter((row) => row.func.isListed);
		const columns = (isDiff ? diffColumns : runColumns)(all).filter((column) =>
			all.some((row) => column.value(row) !== null),
		);
		const sorted = columns.find(({ key }) => key === view.sort.replace(/^-/, "")) ?? columns[0];
		const isReversed = view.sort.startsWith("-");
		const sign = Boolean(sorted?.isText) === isReversed ? -1 : 1;
		const { grades, isOn } = matchesOf(view.search);
		const keyed = all
			.filter((row) => !isOn || grades.has(row.func))
			.map((row) => ({ row, value: sorted.value(row) ?? -Infinity }));
		this.rows = keyed
			.sort((a, b) => sign * (Number(a.value > b.value) - Number(a.value < b.value)))
			.map(({ row }) => row);
		this.#columns = columns;
		const lengths = this.rows.slice(0, PAGE_ROWS).map(({ func }) => shownName(func).length);
		this.box.style.setProperty("--longest-name", `${0.85 * Math.max(0, ...lengths)}ch`);

		const focused = [...this.head.getElementsByTagName("button")].indexOf(
			/** @type {HTMLButtonElement} */ (document.activeElement),
		);
		const headings = columns.map((column) => {
			const onclick = () =>
				adjustView({ sort: (column === sorted && !isReversed ? "-" : "") + column.key });
			const ariaSort = column !== sorted ? null : sign > 0 ? "ascending" : "descending";
			return element(
				column.isText ? "th.text" : "th",
				element("button", column.title, { title: column.hint, onclick }),
				{ ariaSort },
			);
		});
		fill(this.head, element("tr", headings)).getElementsByTagName("button")[focused]?.focus();
		const count = isOn
			? `${countText(this.rows.length)} of ${countText(all.length)}`
			: `${countText(all.length)} in all`;
		byId("table-note").textContent = `${count}. ${describeTable()}`;
	}

	/** @type {(first: number, end: number) => HTMLElement[]} */
	#makeRows(first, end) {
		return this.rows.slice(first, end).map((row) =>
			element(
				"tr",
				this.#columns.map((column) => column.cell(row)),
				{ onclick: () => this.choose(row.func, true) },
			),
		);
	}

	/** @param {number} direction - 1 for the next page, and -1 for the one before */
	#extend(direction) {
		const end = this.#first + this.body.rows.length;
		if (direction > 0) this.body.append(...this.#makeRows(end, end + PAGE_ROWS));
		else {
			const first = Math.max(this.#first - PAGE_ROWS, 0);
			this.body.prepend(...this.#makeRows(first, this.#first));
			this.#first = first;
		}
		const left = this.rows.length - this.#first - this.body.rows.length;
		Object.assign(byId("earlier"), {
			hidden: !this.#first,
			textContent: `Show earlier ones (${countText(this.#first)})`,
		});
		Object.assign(byId("more"), {
			hidden: !left,
			textContent: `Show more (${countText(left)} left)`,
		});
	}

	/** @param {number} index */
	#showFrom(index) {
		this.#first = index;
		this.body.replaceChildren();
		this.box.scrollTop = 0;
		this.#extend(1);
	}

	/** @param {boolean} seeks - whether the chosen row must come into sight */
	#mark(seeks) {
		const chosen = viewFunc();
		const index = this.rows.findIndex((row) => row.func === chosen);
		if (seeks && index >= 0 && !this.body.rows[index - this.#first])
			this.#showFrom(index < PAGE_ROWS ? 0 : index - PAGE_ROWS / 2);
		const marked = index < 0 ? undefined : this.body.rows[index - this.#first];
		for (const row of this.body.rows) row.ariaCurrent = row === marked ? "true" : null;
		setTabStop(this.body, marked ?? this.body.rows[0]);
		if (!seeks || !marked) return;
		const [row, box] = [marked, this.box].map((each) => each.getBoundingClientRect());
		const top = row.top - box.top;
		if (top < this.head.clientHeight || top + row.height > this.box.clientHeight)
			this.box.scrollTop += top - this.box.clientHeight / 2;
	}

	/** @param {import("./address.js").HasNew} hasNew */
	follow(hasNew) {
		const isNew = hasNew("sort", "search", "by", "of", "names");
		if (isNew) {
			this.#sort();
			this.#showFrom(0);
		}
		// Who sorts or searches wants to see the first rows.
		if (isNew || hasNew("function"))
			this.#mark(view.function !== "" && hasNew("function", "names"));
	}

	/** @param {KeyboardEvent} event */
	#takeKey(event) {
		const at = /** @type {Element} */ (event.target).closest("tr");
		if (event.key === "ArrowDown" && !at?.nextElementSibling) this.#extend(1);
		if (event.key === "ArrowUp" && !at?.previousElementSibling) this.#extend(-1);
		const row = followArrow(event);
		if (row) this.choose(this.rows[this.#first + row.sectionRowIndex].func, false);
	}
}
