// The chosen function: its figures, its callers and callees, and its source or instructions.
import { adjustView, funcLink, view, viewFunc, viewMeasure, viewScope } from "./address.js";
import { bothSources } from "./both_sources.js";
import {
	byId,
	counted,
	countText,
	element,
	figureItem,
	fill,
	followArrow,
	heatCell,
	plural,
	quietNote,
	setTabStop,
	signedText,
} from "./elements.js";
import { instructionsOf, sourceOf } from "./listing.js";
import {
	amountText,
	BY_INSTRUCTIONS,
	changeText,
	formatOf,
	hasMetric,
	INSTRUCTIONS,
	shareText,
	weigh,
} from "./measures.js";
import { isDiff, lastRun, runs } from "./runs.js";
import { scopeOf } from "./scopes.js";

/** @typedef {import("./elements.js").Child} Child */
/** @typedef {import("./runs.js").Func} Func */
/** @typedef {import("./scopes.js").Row} Row */
/** @typedef {(func: Func, isStep: boolean) => void} Choose */

/** @param {Row} row */
function figuresOf({ calls: [calls], self: [self], total: [total] }) {
	const measure = viewMeasure();
	const whole = weigh(viewScope().total[0], measure);
	const hasStacks = lastRun.samples === null;
	/** @type {(cost: Cost, word: string) => HTMLElement} */
	const share = (cost, word) =>
		figureItem(
			amountText(weigh(cost, measure), measure),
			`${word} (${shareText(weigh(cost, measure), whole, measure)})`,
		);
	return [
		calls !== null && figureItem(countText(calls), plural(calls, "call")),
		share(self, "self"),
		hasStacks && share(total, "total"),
		hasStacks &&
			calls &&
			calls > 1 &&
			hasMetric(INSTRUCTIONS) &&
			figureItem(
				countText(Math.round(weigh(total, BY_INSTRUCTIONS) / calls)),
				"instructions a call",
			),
	];
}

/** @param {Row} row */
function changesOf({ func, calls, self, total }) {
	const measure = viewMeasure();
	/** @param {Cost[]} costs */
	const change = (costs) =>
		changeText([weigh(costs[0], measure), weigh(costs[1], measure)], measure);
	return [
		figureItem(`${countText(calls[0] ?? 0)} → ${countText(calls[1] ?? 0)}`, "calls"),
		figureItem(change(self), "self"),
		!func.lacksTotal && figureItem(change(total), "total"),
	];
}

/**
 * The cost of a call is that of the callee with all beneath it, and its share is of the chosen
 * function's total.
 * @type {(chosen: Row, areCallers: boolean, choose: Choose) => HTMLElement}
 */
function relativesOf(chosen, areCallers, choose) {
	const measure = viewMeasure();
	const hasCosts = runs.every((run) => run.programGraph);
	/** @type {(row: Row, by?: typeof measure) => number} */
	const cost = ({ total }, by = measure) =>
		isDiff ? weigh(total[1], by) - weigh(total[0], by) : weigh(total[0], by);
	/** @param {Row} row */
	const calls = (row) =>
		isDiff ? (row.calls[1] ?? 0) - (row.calls[0] ?? 0) : (row.calls[0] ?? 0);
	/** @param {Row} row */
	const sizes = (row) => [cost(row), cost(row, BY_INSTRUCTIONS), calls(row)].map(Math.abs);
	const relatives = viewScope()
		.relativesOf(chosen.func, areCallers)
		.map((row) => ({ row, size: sizes(row) }));
	relatives.sort(({ size: a }, { size: b }) => b[0] - a[0] || b[1] - a[1] || b[2] - a[2]);

	const whole = isDiff ? relatives[0]?.size[0] : weigh(chosen.total[0], measure);
	const format = formatOf(measure);
	const rows = relatives.map(({ row }) => {
		const hasCost = row.total.some((total) => total.length);
		const cells = [
			element("td.name", funcLink(row.func)),
			element("td.text.quiet.module", row.func.module, { title: row.func.module }),
			hasCosts &&
				!isDiff &&
				element("td.spare", hasCost && cost(row) ? format(cost(row)) : "–"),
			hasCosts &&
				heatCell(
					!hasCost
						? "–"
						: isDiff
							? signedText(cost(row), format)
							: shareText(cost(row), whole, measure),
					cost(row),
					whole,
				),
			element("td", isDiff ? signedText(calls(row)) : countText(calls(row))),
		];
		return element("tr", cells, { onclick: () => choose(row.func, true) });
	});
	const headings = [
		element("th.text", `${areCallers ? "Callers" : "Callees"} (${countText(rows.length)})`),
		element("th.text", "Module"),
		hasCosts &&
			!isDiff &&
			element("th.spare", "Cost", {
				title: `The ${measure.title} of these calls, with all beneath them`,
			}),
		hasCosts &&
			element("th", isDiff ? "+/− Cost" : "Share", {
				title: isDiff ? "" : "Of the chosen function's total",
			}),
		element("th", isDiff ? "+/− Calls" : "Calls"),
	];
	const body = element("tbody", rows, { onkeydown: followArrow });
	setTabStop(body, rows[0]);
	return element(
		"div.scroll",
		element("table", [element("thead", element("tr", headings)), body]),
		{ id: areCallers ? "callers" : "callees" },
	);
}

/** @type {(func: Func, code: CodeFigures) => HTMLElement} */
function whyNoSource({ module }, code) {
	const problem =
		code.files[0]?.problem ??
		code.problem ??
		`${module} has no line table for it; build with -g, or install its debug file`;
	return quietNote(`There is no source: ${problem}.`);
}

/** @type {(func: Func, code: CodeFigures) => Child[]} */
function countNotes(func, code) {
	const own =
		weigh(scopeOf("").rows.get(func)?.self[0], BY_INSTRUCTIONS) -
		weigh(code.cost, BY_INSTRUCTIONS);
	const others = lastRun.showsScripts
		? "the native code that ran for it"
		: "the stubs that lead here";
	return [
		viewScope().level > 0 && quietNote("These counts are of the whole run."),
		lastRun.samples === null &&
			own > 0 &&
			quietNote(`Self also has ${counted(own, "instruction")} of ${others}.`),
	];
}

function goToHottest() {
	const cells = /** @type {HTMLElement[]} */ ([
		...byId("code").querySelectorAll(".heat:first-child"),
	]);
	/** @param {HTMLElement} cell */
	const share = (cell) => Number.parseFloat(cell.style.getPropertyValue("--share"));
	const hottest = cells.reduce(
		(best, cell) => (share(cell) > share(best) ? cell : best),
		cells[0],
	);
	hottest?.closest("tr")?.scrollIntoView({ block: "center" });
}

/** @type {(func: Func) => Child[]} */
function codeOf(func) {
	const code = func.code[1] ?? func.code[0];
	if (!code)
		return [
			quietNote(
				"The page has the code of your own functions and of the hottest; ptsight annotate shows that of any.",
			),
		];
	const lacksText = code.files.every((file) => file.problem);
	if (isDiff)
		return [
			element("div", code.files.length ? bothSources(func.code) : whyNoSource(func, code), {
				id: "code",
			}),
		];

	const isSource =
		code.files.length > 0 &&
		(view.code ? view.code === "source" : !(lacksText && code.instructions));
	const buttons = ["Source", "Instructions"].map((title, index) =>
		element("button", title, {
			id: `show-${title.toLowerCase()}`,
			disabled: !index && !code.files.length,
			ariaPressed: isSource === !index,
			onclick: () => adjustView({ code: title.toLowerCase() }),
		}),
	);
	const listing = [
		!isSource && lacksText && whyNoSource(func, code),
		...countNotes(func, code),
		...(isSource ? sourceOf : instructionsOf)(code),
	];
	return [
		element("div.bar", [
			...buttons,
			element("button", "Go to hottest", { onclick: goToHottest }),
		]),
		element("div", listing, { id: "code" }),
	];
}

/** @type {(func: Func, choose: Choose) => Child[]} */
function detailOf(func, choose) {
	const row = viewScope().rows.get(func);
	const short = func.scopes + func.last;
	return [
		element("h2", [short, " ", element("span.quiet", func.module)]),
		short !== func.name &&
			element(
				"details",
				[element("summary", "Full name"), element("p", func.name, { id: "full-name" })],
				{ open: view.names !== "" },
			),
		row
			? element("ul.figures", (isDiff ? changesOf : figuresOf)(row))
			: quietNote(`It has no figures of its own in ${viewScope().title}.`),
		row &&
			element("div.relatives", [
				relativesOf(row, true, choose),
				relativesOf(row, false, choose),
			]),
		...codeOf(func),
	];
}

/** @type {(hasNew: import("./address.js").HasNew, choose: Choose) => void} */
export function followWithDetail(hasNew, choose) {
	const func = viewFunc();
	const panel = byId("detail");
	if (!func || !hasNew("function", "by", "of", "code", "names")) return;
	const focused = panel.contains(document.activeElement) ? document.activeElement : null;
	const scrollTop = hasNew("function") ? 0 : panel.scrollTop;
	fill(panel, detailOf(func, choose)).scrollTop = scrollTop;
	if (focused) (byId(focused.id) ?? panel).focus({ preventScroll: true });
}
