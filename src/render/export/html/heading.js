// The top of the page: what ran, its totals, and what the figures lack.
import {
	byId,
	counted,
	countText,
	element,
	figureItem,
	fill,
	plural,
	timeText,
} from "./elements.js";
import { CPU_NS, CYCLES, changeText, INSTRUCTIONS, measureOf, WAIT_NS, weigh } from "./measures.js";
import { figures, isDiff, lastRun, runs } from "./runs.js";

/** @type {(count: number | null, noun: string) => HTMLElement | false} */
const totalItem = (count, noun) =>
	count !== null && figureItem(countText(count), plural(count, noun));

/** @param {RunFigures} run */
function totalsOf(run) {
	const { hasMetrics: has, total } = run;
	return [
		totalItem(run.samples, "sample"),
		has[INSTRUCTIONS] && totalItem(total[INSTRUCTIONS] ?? 0, "instruction"),
		has[CYCLES] && figureItem(countText(total[CYCLES] ?? 0), `cycles (${run.timeSource})`),
		has[CPU_NS] &&
			figureItem(
				timeText(total[CPU_NS] ?? 0),
				`CPU time (${counted(run.timeSamples ?? 0, "sample")})`,
			),
		has[WAIT_NS] &&
			total[WAIT_NS] &&
			figureItem(
				timeText(total[WAIT_NS]),
				run.mostlyWaits ? "waiting: most of the run" : "waiting",
			),
		totalItem(run.calls, "call"),
		run.processes > 1 && totalItem(run.processes, "process"),
		(run.processes < 2 || run.threads > run.processes) && totalItem(run.threads, "thread"),
		run.seconds !== null &&
			figureItem(timeText(Math.round(run.seconds * 1e9)), run.timeSource ?? ""),
		run.gaps ? totalItem(run.gaps, "gap") : !run.lowerBounds && figureItem("No", "gaps"),
		run.lowerBounds && element("li", element("b", "Counts are lower bounds")),
	];
}

function changeItems() {
	const shown = new Set([measureOf("instructions"), measureOf("")]);
	return [...shown].map((measure) => {
		const change = changeText(
			runs.map((run) => weigh(run.total, measure)),
			measure,
		);
		return figureItem(change, measure.noun ? "" : measure.title);
	});
}

export function showHeading() {
	const title = figures.paths?.join(" → ") ?? lastRun.command;
	/** @param {number} side */
	const letter = (side) => (isDiff ? `${"AB"[side]}: ` : "");
	document.title = `${title} – ptsight`;
	document.body.classList.toggle("comparison", isDiff);
	Object.assign(byId("command"), { textContent: title, title });
	fill(byId("totals"), [
		...runs.map((run, side) =>
			element("ul.figures", [
				isDiff && element("li.name", letter(side) + run.command),
				...totalsOf(run),
			]),
		),
		isDiff && element("ul.figures", changeItems()),
	]);
	fill(
		byId("warnings"),
		runs.flatMap((run, side) =>
			run.warnings.map((warning) => warning && element("li", letter(side) + warning)),
		),
	);
}
